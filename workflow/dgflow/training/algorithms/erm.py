"""Empirical risk minimisation: the mean loss of the batch."""

from torch import Tensor

from dgflow.training.batch import Batch, Network, State
from dgflow.training.search import Hyperparameters

NAME = "ERM"
PLACE = 1
RELEASE = 1, "13178f9b75e6"
IGNORES = ("anchor", "group_by")
STACKABLE = True
STATIC_LOSS = True


def loss(network: Network, batch: Batch, hp: Hyperparameters, state: State) -> Tensor:
    return batch.mean(batch.losses(network(batch.x)))
