"""MLDG (Li et al.), to first order: a step on one domain should help on another."""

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
PLACE = 16
RELEASE = 1, "460077982601"
IGNORES = ("anchor", "group_by")
BATCHES = ("balanced",)
COMPARES_DOMAINS = True
SEARCH = {"beta": LogUniform(1, 0.1, 10), "test_domains": Whole(OneOf(2, (1, 2)))}
LIMITS = {"beta": {"at least": 0}, "test_domains": {"at least": 1}}


def training_step(network: LiveNetwork, batch: Batch, hp: Hyperparameters, state: State) -> Tensor:
    parts, order = batch.split(), batch.draws["order"].tolist()
    if len(parts) == 1:
        network.descend(risk := batch.risk(network))
        return risk
    # One domain at least is left to step on.
    first_test = max(1, len(order) - hp["test_domains"])
    total, objectives = [torch.zeros_like(weight) for weight in network.parameters()], []
    for train, test in zip(order[:first_test], cycle(order[first_test:])):
        ahead = network.copy()
        ahead.update(inner := ahead.gradient(before := parts[train].risk(ahead)))
        outer = ahead.gradient(after := parts[test].risk(ahead))
        for gradient, own, other in zip(total, inner, outer, strict=True):
            gradient += (own + hp["beta"] * other) / len(parts)
        objectives.append((before + hp["beta"] * after).detach() / len(parts))
    network.update(total)
    return torch.stack(objectives).sum()


def draw(rng: np.random.Generator, domains: int, hp: Hyperparameters) -> dict[str, NDArray[Any]]:
    return {"order": rng.permutation(domains)}
