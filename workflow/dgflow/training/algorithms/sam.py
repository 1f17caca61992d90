"""Sharpness-aware minimisation (Foret et al.) uses the gradient at the worst nearby weights.

With g the gradient of the risk at the weights w:

    gradient = ∇ risk(w + ρ · g / ‖g‖)
"""

import torch
from torch import Tensor

from dgflow.training.batch import Batch, State
from dgflow.training.network import LiveNetwork
from dgflow.training.search import Hyperparameters, OneOf

NAME = "SAM"
RELEASE = 1, "7f5b4c39c5ec"
IGNORES = ("anchor", "group_by")
SEARCH = {"rho": OneOf(0.05, (0.01, 0.02, 0.05, 0.1))}
LIMITS = {"rho": {"at least": 0}}

# This avoids dividing by zero when the gradient vanishes.
EPSILON = 1e-12


def training_step(network: LiveNetwork, batch: Batch, hp: Hyperparameters, state: State) -> Tensor:
    """Step with the gradient from a little way uphill, and return the risk before the step."""
    risk = batch.risk(network)
    gradient = network.gradient(risk)
    # Detaching frees the first pass's memory before the second pass begins.
    risk = risk.detach()

    scale = hp["rho"] / (torch.nn.utils.get_total_norm(gradient) + EPSILON)
    uphill_weights = [
        weight + scale * slope for weight, slope in zip(network.parameters(), gradient, strict=True)
    ]
    network.descend(batch.risk(network.at(uphill_weights)))
    return risk
