"""Empirical risk minimisation (ERM) is the baseline, which pools all the source domains."""

from torch import Tensor

from dgflow.training.batch import Batch, Network, State
from dgflow.training.search import Hyperparameters

NAME = "ERM"
RELEASE = 1, "92b04d433a6d"
IGNORES = ("anchor", "group_by")
STACKABLE = True
STATIC_LOSS = True


def loss(network: Network, batch: Batch, hp: Hyperparameters, state: State) -> Tensor:
    """Return the mean loss of the batch."""
    logits = network(batch.x)
    return batch.mean(batch.losses(logits))
