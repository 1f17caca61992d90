"""Conditional DANN (Li et al.) is DANN with an adversary that is told each example's class.

The adversary sees `features + embedding(class)`, and its loss weighs all classes equally:

    loss = risk − λ · adversary's loss
"""

from torch import Tensor, nn

from dgflow.training.algorithms import dann
from dgflow.training.batch import Batch, State
from dgflow.training.examples import Sources
from dgflow.training.network import LiveNetwork
from dgflow.training.search import Hyperparameters

NAME = "CDANN"
RELEASE = 1, "9c07b6b39a92"
IGNORES = ("anchor", "group_by")
BATCHES = ("balanced",)
COMPARES_DOMAINS = True
NEEDS_CLASSES = True
SEARCH = dann.SEARCH


def before_training(
    network: LiveNetwork, sources: Sources, hp: Hyperparameters, state: State
) -> None:
    """Make the adversary, which has a domain classifier and an embedding of the classes."""
    discriminator = dann.make_discriminator(network.width, sources.domains, hp)
    class_embedding = nn.Embedding(sources.classes, network.width)
    modules = nn.ModuleList([discriminator, class_embedding])
    state["adversary"] = dann.set_up_adversary(network, modules, hp)


def training_step(network: LiveNetwork, batch: Batch, hp: Hyperparameters, state: State) -> Tensor:
    """Update either the adversary or the network, and return the network's loss."""
    adversary = state["adversary"]
    discriminator, class_embedding = adversary.module
    features = network.features(batch.x)

    class_counts = batch.y.bincount().to(features)
    row_weights = 1 / (class_counts[batch.y] * len(class_counts))
    inputs = features + class_embedding(batch.y)
    adversary_loss = dann.discriminator_loss(discriminator, inputs, row_weights, batch, hp)

    risk = batch.mean(batch.losses(network.classify(features)))
    return dann.take_turn(network, adversary, risk, adversary_loss, batch.step, hp)
