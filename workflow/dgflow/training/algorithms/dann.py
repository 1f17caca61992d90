"""DANN (Ganin et al.): features from which an adversary cannot tell the domain."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from dgflow.training.batch import Batch, State
from dgflow.training.examples import Sources
from dgflow.training.learner import Learner
from dgflow.training.network import LiveNetwork
from dgflow.training.search import Hyperparameters, Like, LogUniform, OneOf, Whole

NAME = "DANN"
PLACE = 14
RELEASE = 1, "a8cdc992f0c1"
IGNORES = ("anchor", "group_by")
BATCHES = ("balanced",)
COMPARES_DOMAINS = True
SEARCH = {
    "lambda": LogUniform(1, 0.01, 100),
    "grad_penalty": LogUniform(0, 0.01, 10),
    "beta1": OneOf(0.5, (0, 0.5)),
    "adversary_steps": Whole(LogUniform(1, 1, 8)),
    "adversary_width": Whole(LogUniform(256, 64, 1024)),
    "adversary_layers": Whole(OneOf(3, (3, 4, 5))),
    "adversary_dropout": OneOf(0, (0, 0.1, 0.5)),
    "adversary_lr": Like("lr"),
    "adversary_weight_decay": Like("weight_decay"),
}
LIMITS = {
    "lambda": {"at least": 0},
    "grad_penalty": {"at least": 0},
    "beta1": {"at least": 0, "below": 1},
    "adversary_steps": {"at least": 1},
    "adversary_width": {"at least": 1},
    "adversary_layers": {"at least": 1},
    "adversary_dropout": {"at least": 0, "below": 1},
    "adversary_lr": {"above": 0},
    "adversary_weight_decay": {"at least": 0},
}


def before_training(
    network: LiveNetwork, sources: Sources, hp: Hyperparameters, state: State
) -> None:
    state["adversary"] = adversary_of(network, perceptron(network.width, sources.domains, hp), hp)


def training_step(network: LiveNetwork, batch: Batch, hp: Hyperparameters, state: State) -> Tensor:
    features, adversary = network.features(batch.x), state["adversary"]
    detection = detection_loss(adversary.module, features, batch.layout.pooling, batch, hp)
    risk = batch.mean(batch.losses(network.classify(features)))
    return take_turn(network, adversary, risk, detection, batch.step, hp)


def perceptron(inputs: int, outputs: int, hp: Hyperparameters) -> nn.Module:
    widths = [inputs, *[hp["adversary_width"]] * (hp["adversary_layers"] - 1)]
    layers: list[nn.Module] = []
    for before, after in pairwise(widths):
        layers += [nn.Linear(before, after), nn.Dropout(hp["adversary_dropout"]), nn.ReLU()]
    return nn.Sequential(*layers, nn.Linear(widths[-1], outputs))


def adversary_of(network: LiveNetwork, module: nn.Module, hp: Hyperparameters) -> Learner:
    """Both players get the short memory that adversarial training needs."""
    network.configure(betas=(betas := (hp["beta1"], 0.9)))
    return Learner(module, hp["adversary_lr"], hp["adversary_weight_decay"], betas)


def detection_loss(
    guess: nn.Module, inputs: Tensor, row_weights: Tensor, batch: Batch, hp: Hyperparameters
) -> Tensor:
    losses = cross_entropy(guess(inputs), batch.domain, reduction="none")
    if not hp["grad_penalty"]:
        return row_weights @ losses
    (slopes,) = torch.autograd.grad(losses.sum(), inputs, create_graph=True)
    return row_weights @ losses + hp["grad_penalty"] * batch.mean(slopes.square().sum(dim=1))


def take_turn(
    network: LiveNetwork,
    adversary: Learner,
    risk: Tensor,
    detection: Tensor,
    step: int,
    hp: Hyperparameters,
) -> Tensor:
    objective, turns = risk - hp["lambda"] * detection, hp["adversary_steps"]
    if (step + 1) % (1 + turns) < turns:
        adversary.descend(detection)
    else:
        network.descend(objective)
    return objective
