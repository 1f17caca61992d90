"""Spectral decoupling (Pezeshki et al.): penalises the size of the logits."""

from torch import Tensor

from dgflow.training.batch import Batch, Network, State
from dgflow.training.search import Hyperparameters, LogUniform

NAME = "SD"
PLACE = 6
RELEASE = 1, "cd098ee0710a"
IGNORES = ("anchor", "group_by")
STACKABLE = True
STATIC_LOSS = True
SEARCH = {"lambda": LogUniform(0.1, 1e-5, 0.1)}
LIMITS = {"lambda": {"at least": 0}}


def loss(network: Network, batch: Batch, hp: Hyperparameters, state: State) -> Tensor:
    logits = network(batch.x)
    return batch.mean(batch.losses(logits) + hp["lambda"] * logits.square().mean(dim=1))
