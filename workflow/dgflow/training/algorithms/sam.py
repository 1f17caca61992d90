"""Sharpness-aware minimisation (Foret et al.): steps with the gradient at w + ρ g / ‖g‖."""

import torch
from torch import Tensor

from dgflow.training.batch import Batch, State
from dgflow.training.network import LiveNetwork
from dgflow.training.search import Hyperparameters, OneOf

NAME = "SAM"
PLACE = 24
RELEASE = 1, "3f5f586f6ad7"
IGNORES = ("anchor", "group_by")
SEARCH = {"rho": OneOf(0.05, (0.01, 0.02, 0.05, 0.1))}
LIMITS = {"rho": {"at least": 0}}


def training_step(network: LiveNetwork, batch: Batch, hp: Hyperparameters, state: State) -> Tensor:
    uphill = network.gradient(risk := batch.risk(network))
    risk = risk.detach()  # Frees the first pass before the second.
    scale = hp["rho"] / (torch.nn.utils.get_total_norm(uphill) + 1e-12)
    nearby = network.at(w + scale * g for w, g in zip(network.parameters(), uphill, strict=True))
    network.descend(batch.risk(nearby))
    return risk
