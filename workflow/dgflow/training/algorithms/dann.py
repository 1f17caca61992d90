"""DANN (Ganin et al.) learns features from which an adversary cannot tell the domain.

The adversary and the network take turns, and each minimises its own loss:

    adversary's loss = cross-entropy of its guess of the domain + gradient penalty
    network's loss = risk − λ · adversary's loss
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from dgflow.training.batch import Batch, State
from dgflow.training.examples import Sources
from dgflow.training.learner import Learner
from dgflow.training.network import LiveNetwork
from dgflow.training.search import Hyperparameters, Like, LogUniform, OneOf, Whole

NAME = "DANN"
RELEASE = 1, "54bb96656f41"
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

BETA2 = 0.9


def before_training(
    network: LiveNetwork, sources: Sources, hp: Hyperparameters, state: State
) -> None:
    """Make the adversary."""
    discriminator = make_discriminator(network.width, sources.domains, hp)
    state["adversary"] = set_up_adversary(network, discriminator, hp)


def training_step(network: LiveNetwork, batch: Batch, hp: Hyperparameters, state: State) -> Tensor:
    """Update either the adversary or the network, and return the network's loss."""
    adversary = state["adversary"]
    features = network.features(batch.x)
    adversary_loss = discriminator_loss(adversary.module, features, batch.layout.pooling, batch, hp)
    risk = batch.mean(batch.losses(network.classify(features)))
    return take_turn(network, adversary, risk, adversary_loss, batch.step, hp)


def make_discriminator(feature_count: int, domain_count: int, hp: Hyperparameters) -> nn.Module:
    """Return a multilayer perceptron that gives a logit for each domain."""
    layers: list[nn.Module] = []
    width = feature_count
    for _ in range(hp["adversary_layers"] - 1):
        layers.append(nn.Linear(width, hp["adversary_width"]))
        layers.append(nn.Dropout(hp["adversary_dropout"]))
        layers.append(nn.ReLU())
        width = hp["adversary_width"]
    layers.append(nn.Linear(width, domain_count))
    return nn.Sequential(*layers)


def set_up_adversary(network: LiveNetwork, module: nn.Module, hp: Hyperparameters) -> Learner:
    """Give the adversary its own Adam, and give the network's Adam the same betas."""
    # Adversarial training needs both optimisers to have a short memory.
    betas = (hp["beta1"], BETA2)
    network.configure(betas=betas)
    return Learner(
        module, lr=hp["adversary_lr"], weight_decay=hp["adversary_weight_decay"], betas=betas
    )


def discriminator_loss(
    discriminator: nn.Module, inputs: Tensor, row_weights: Tensor, batch: Batch, hp: Hyperparameters
) -> Tensor:
    """Return the weighted cross-entropy of guessing each row's domain, with a gradient penalty."""
    losses = cross_entropy(discriminator(inputs), batch.domain, reduction="none")
    if hp["grad_penalty"] == 0:
        return row_weights @ losses
    (input_gradients,) = torch.autograd.grad(losses.sum(), inputs, create_graph=True)
    weighted_loss = row_weights @ losses
    penalty = batch.mean(input_gradients.square().sum(dim=1))
    return weighted_loss + hp["grad_penalty"] * penalty


def take_turn(
    network: LiveNetwork,
    adversary: Learner,
    risk: Tensor,
    adversary_loss: Tensor,
    step: int,
    hp: Hyperparameters,
) -> Tensor:
    """Update whichever player's turn it is, and return the network's loss.

    The adversary takes `adversary_steps` steps for each step of the network.
    """
    network_loss = risk - hp["lambda"] * adversary_loss
    network.log(risk=risk, adversary_loss=adversary_loss)
    steps_per_round = hp["adversary_steps"] + 1
    if (step + 1) % steps_per_round < hp["adversary_steps"]:
        adversary.descend(adversary_loss)
    else:
        network.descend(network_loss)
    return network_loss
