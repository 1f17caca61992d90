"""AND-mask (Parascandolo et al.): follows the gradient only where domains agree on its sign."""

import torch
from torch import Tensor

from dgflow.training.batch import Batch, State
from dgflow.training.network import LiveNetwork
from dgflow.training.search import Hyperparameters, Uniform

NAME = "ANDMask"
PLACE = 19
RELEASE = 1, "22806cca46dd"
IGNORES = ("anchor", "group_by")
BATCHES = ("balanced",)
COMPARES_DOMAINS = True
SEARCH = {"tau": Uniform(1, 0.5, 1)}
LIMITS = {"tau": {"at least": 0, "at most": 1}}


def training_step(network: LiveNetwork, batch: Batch, hp: Hyperparameters, state: State) -> Tensor:
    risks = [part.risk(network) for part in batch.split()]
    by_parameter = zip(*map(network.gradient, risks), strict=True)
    network.update(_masked(torch.stack(gradients), hp["tau"]) for gradients in by_parameter)
    return torch.stack(risks).mean()


def _masked(gradients: Tensor, tau: float) -> Tensor:
    kept = (gradients.sign().mean(dim=0).abs() >= tau).to(gradients)
    return kept * gradients.mean(dim=0) / (kept.mean() + 1e-10)
