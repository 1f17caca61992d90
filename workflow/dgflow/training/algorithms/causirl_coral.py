"""CausIRL (Chevalley et al.): CORAL's penalty between two random mixtures of the domains."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from dgflow.training.batch import Batch, Network, State
from dgflow.training.search import Hyperparameters, LogUniform

NAME = "CausIRL_CORAL"
PLACE = 23
RELEASE = 1, "03eebd30a22c"
IGNORES = ("anchor", "group_by")
BATCHES = ("balanced",)
SEARCH = {"gamma": LogUniform(1, 0.1, 10)}
LIMITS = {"gamma": {"at least": 0}}


def loss(network: Network, batch: Batch, hp: Hyperparameters, state: State) -> Tensor:
    features = network.features(batch.x)
    risk = batch.mean(batch.losses(network.classify(features)))
    is_first = (batch.by_domain(batch.layout.position) < batch.draws["cuts"][:, None]).flatten()
    first, second = features[is_first], features[~is_first]
    if min(len(first), len(second)) < 2:
        return risk
    means, covariances = first.mean(dim=0) - second.mean(dim=0), first.T.cov() - second.T.cov()
    return risk + hp["gamma"] * (means.square().mean() + covariances.square().mean())


def draw(rng: np.random.Generator, domains: int, hp: Hyperparameters) -> dict[str, NDArray[Any]]:
    return {"cuts": rng.integers(hp["batch_size"], size=domains)}
