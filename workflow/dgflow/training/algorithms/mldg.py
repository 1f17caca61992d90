"""MLDG (Li et al.) seeks weights from which a step on one domain also helps on another.

Each step splits the domains at random into meta-train and meta-test domains, and pairs them up.
With w′ the weights after a trial step on a pair's meta-train domain:

    gradient = Σ over pairs of (∇R_train(w) + β · ∇R_test(w′)) / number of domains

This is the first-order version, which does not differentiate through the trial step.
"""

from itertools import cycle
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dgflow.training.batch import Batch, State
from dgflow.training.network import LiveNetwork
from dgflow.training.search import Hyperparameters, LogUniform, OneOf, Whole

NAME = "MLDG"
RELEASE = 1, "ca8d23a3ab26"
IGNORES = ("anchor", "group_by")
BATCHES = ("balanced",)
COMPARES_DOMAINS = True
SEARCH = {"beta": LogUniform(1, 0.1, 10), "test_domains": Whole(OneOf(2, (1, 2)))}
LIMITS = {"beta": {"at least": 0}, "test_domains": {"at least": 1}}


def draw(rng: np.random.Generator, domains: int, hp: Hyperparameters) -> dict[str, NDArray[Any]]:
    """Draw an order of the domains. The last ones in it are the meta-test domains."""
    return {"order": rng.permutation(domains)}


def training_step(network: LiveNetwork, batch: Batch, hp: Hyperparameters, state: State) -> Tensor:
    """Step along the meta-gradient, and return the objective that it approximates."""
    domain_batches = batch.split()
    domain_count = len(domain_batches)
    if domain_count == 1:
        risk = batch.risk(network)
        network.descend(risk)
        return risk

    order = batch.draws["order"].tolist()
    # At least one domain must be left to train on.
    train_count = max(1, len(order) - hp["test_domains"])
    pairs = zip(order[:train_count], cycle(order[train_count:]))

    gradient = [torch.zeros_like(parameter) for parameter in network.parameters()]
    objectives = []
    for train_domain, test_domain in pairs:
        look_ahead = network.copy()
        train_risk = domain_batches[train_domain].risk(look_ahead)
        train_gradient = look_ahead.gradient(train_risk)
        look_ahead.update(train_gradient)

        test_risk = domain_batches[test_domain].risk(look_ahead)
        test_gradient = look_ahead.gradient(test_risk)

        for total, train, test in zip(gradient, train_gradient, test_gradient, strict=True):
            total.add_((train + hp["beta"] * test) / domain_count)
        objectives.append((train_risk + hp["beta"] * test_risk).detach() / domain_count)

    network.update(gradient)
    return torch.stack(objectives).sum()
