"""Fish (Shi et al.): steps on each domain in turn, and keeps only a share of the way."""

import torch
from torch import Tensor

from dgflow.training.batch import Batch, State
from dgflow.training.network import LiveNetwork
from dgflow.training.search import Hyperparameters, OneOf

NAME = "Fish"
PLACE = 17
RELEASE = 1, "34e9655c7b32"
IGNORES = ("anchor", "group_by")
BATCHES = ("balanced",)
COMPARES_DOMAINS = True
SEARCH = {"meta_lr": OneOf(0.5, (0.05, 0.1, 0.5))}
LIMITS = {"meta_lr": {"above": 0}}


def training_step(network: LiveNetwork, batch: Batch, hp: Hyperparameters, state: State) -> Tensor:
    start, risks = network.weights(), []
    for part in batch.split():
        network.descend(risk := part.risk(network))
        risks.append(risk.detach())
    ends = zip(start, network.parameters(), strict=True)
    network.assign(before.lerp(after, hp["meta_lr"]) for before, after in ends)
    return torch.stack(risks).mean()
