"""Mixup between domains: each is blended with the next in a random cycle."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import cross_entropy

from dgflow.training.batch import Batch, Network, State
from dgflow.training.search import Hyperparameters, LogUniform

NAME = "Mixup"
PLACE = 3
RELEASE = 1, "afccaa15d7dd"
IGNORES = ("anchor", "group_by")
BATCHES = ("balanced",)
STACKABLE = True
STATIC_LOSS = True
COMPARES_DOMAINS = True
SEARCH = {"alpha": LogUniform(0.2, 0.1, 10)}
LIMITS = {"alpha": {"above": 0}}


def loss(network: Network, batch: Batch, hp: Hyperparameters, state: State) -> Tensor:
    partner, share = batch.draws["partner"], batch.draws["share"]
    x, y = batch.by_domain(batch.x), batch.by_domain(batch.y)
    blended = x[partner].lerp(x, share.view(-1, *[1] * (x.dim() - 1)))
    logits = network(blended.flatten(0, 1))
    own = batch.domain_means(batch.losses(logits))
    partners = batch.domain_means(cross_entropy(logits, y[partner].flatten(), reduction="none"))
    return (share * own + (1 - share) * partners).mean()


def draw(rng: np.random.Generator, domains: int, hp: Hyperparameters) -> dict[str, NDArray[Any]]:
    cycle = rng.permutation(domains)
    partner = np.roll(cycle, -1)[np.argsort(cycle)]
    return {"partner": partner, "share": rng.beta(hp["alpha"], hp["alpha"], domains)}
