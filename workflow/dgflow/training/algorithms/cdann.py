"""Conditional DANN (Li et al.): the adversary is told the class, and classes count equally."""

from torch import Tensor, nn

from dgflow.training.algorithms import dann
from dgflow.training.batch import Batch, State
from dgflow.training.examples import Sources
from dgflow.training.network import LiveNetwork
from dgflow.training.search import Hyperparameters

NAME = "CDANN"
PLACE = 15
RELEASE = 1, "d88919e8e296"
IGNORES = ("anchor", "group_by")
BATCHES = ("balanced",)
COMPARES_DOMAINS = True
SEARCH = dann.SEARCH


def before_training(
    network: LiveNetwork, sources: Sources, hp: Hyperparameters, state: State
) -> None:
    guess = dann.perceptron(network.width, sources.domains, hp)
    embed = nn.Embedding(sources.classes, network.width)
    state["adversary"] = dann.adversary_of(network, nn.ModuleList([guess, embed]), hp)


def training_step(network: LiveNetwork, batch: Batch, hp: Hyperparameters, state: State) -> Tensor:
    features, adversary = network.features(batch.x), state["adversary"]
    guess, embed = adversary.module
    counts = batch.y.bincount().to(features)
    row_weights = 1 / (counts[batch.y] * len(counts))
    detection = dann.detection_loss(guess, features + embed(batch.y), row_weights, batch, hp)
    risk = batch.mean(batch.losses(network.classify(features)))
    return dann.take_turn(network, adversary, risk, detection, batch.step, hp)
