"""Spectral decoupling (Pezeshki et al.) penalises the size of the logits.

With the mean taken over examples and outputs:

    loss = risk + λ · mean logit²
"""

from torch import Tensor

from dgflow.training.batch import Batch, Network, State
from dgflow.training.search import Hyperparameters, LogUniform

NAME = "SD"
RELEASE = 1, "08d08996ef35"
IGNORES = ("anchor", "group_by")
STACKABLE = True
STATIC_LOSS = True
SEARCH = {"lambda": LogUniform(0.1, 1e-5, 0.1)}
LIMITS = {"lambda": {"at least": 0}}


def loss(network: Network, batch: Batch, hp: Hyperparameters, state: State) -> Tensor:
    """Return the mean of the examples' penalised losses."""
    logits = network(batch.x)
    losses = batch.losses(logits)
    penalties = logits.square().mean(dim=1)
    network.log(risk=batch.mean(losses), penalty=batch.mean(penalties))
    return batch.mean(losses + hp["lambda"] * penalties)
