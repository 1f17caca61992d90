"""CausIRL (Chevalley et al.) applies CORAL's penalty to two random mixtures of the domains.

Each domain's examples are cut in two at a random point. The first parts form one mixture and the
second parts the other. With μ and Σ the mean and covariance of a mixture's features:

    loss = risk + γ · (mean (μ₁ − μ₂)² + mean (Σ₁ − Σ₂)²)
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from dgflow.training.batch import Batch, Network, State
from dgflow.training.search import Hyperparameters, LogUniform

NAME = "CausIRL_CORAL"
RELEASE = 1, "9dae090b91ff"
IGNORES = ("anchor", "group_by")
BATCHES = ("balanced",)
SEARCH = {"gamma": LogUniform(1, 0.1, 10)}
LIMITS = {"gamma": {"at least": 0}}


def draw(rng: np.random.Generator, domains: int, hp: Hyperparameters) -> dict[str, NDArray[Any]]:
    """Draw the point at which to cut each domain's examples."""
    return {"cuts": rng.integers(hp["batch_size"], size=domains)}


def loss(network: Network, batch: Batch, hp: Hyperparameters, state: State) -> Tensor:
    """Return the risk plus the distance between the two mixtures' features."""
    features = network.features(batch.x)
    risk = batch.mean(batch.losses(network.classify(features)))
    network.log(risk=risk)

    positions = batch.by_domain(batch.layout.position)
    is_before_cut = (positions < batch.draws["cuts"][:, None]).flatten()
    first = features[is_before_cut]
    second = features[~is_before_cut]
    # A covariance needs at least two examples.
    if min(len(first), len(second)) < 2:
        return risk

    mean_difference = first.mean(dim=0) - second.mean(dim=0)
    covariance_difference = first.T.cov() - second.T.cov()
    penalty = mean_difference.square().mean() + covariance_difference.square().mean()
    network.log(penalty=penalty)
    return risk + hp["gamma"] * penalty
