"""Fish (Shi et al.) takes a step on each domain in turn, and keeps only part of the movement.

With w the weights before those steps, and w′ the weights after them:

    new weights = w + meta_lr · (w′ − w)
"""

import torch
from torch import Tensor

from dgflow.training.batch import Batch, State
from dgflow.training.network import LiveNetwork
from dgflow.training.search import Hyperparameters, OneOf

NAME = "Fish"
RELEASE = 1, "9302459341bb"
IGNORES = ("anchor", "group_by")
BATCHES = ("balanced",)
COMPARES_DOMAINS = True
SEARCH = {"meta_lr": OneOf(0.5, (0.05, 0.1, 0.5))}
LIMITS = {"meta_lr": {"above": 0}}


def training_step(network: LiveNetwork, batch: Batch, hp: Hyperparameters, state: State) -> Tensor:
    """Step on each domain, move part of the way back, and return the mean risk."""
    start_weights = network.weights()
    risks = []
    for domain_batch in batch.split():
        risk = domain_batch.risk(network)
        network.descend(risk)
        risks.append(risk.detach())

    network.assign(
        start.lerp(end, hp["meta_lr"])
        for start, end in zip(start_weights, network.parameters(), strict=True)
    )
    return torch.stack(risks).mean()
