"""Mixup between domains trains on blends of one domain's examples with another's.

The domains are put in a random cycle, and each is paired with the next. With a share s drawn from
Beta(α, α) for each pair, and (x′, y′) an example of the partner:

    blend = s · x + (1 − s) · x′
    loss = mean of (s · loss(blend, y) + (1 − s) · loss(blend, y′))

For squared error, this has the same gradient as the loss against the blended label.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from dgflow.training.batch import Batch, Network, State
from dgflow.training.losses import loss_for
from dgflow.training.search import Hyperparameters, LogUniform

NAME = "Mixup"
RELEASE = 1, "d7bbcd289601"
IGNORES = ("anchor", "group_by")
BATCHES = ("balanced",)
STACKABLE = True
STATIC_LOSS = True
COMPARES_DOMAINS = True
SEARCH = {"alpha": LogUniform(0.2, 0.1, 10)}
LIMITS = {"alpha": {"above": 0}}


def draw(rng: np.random.Generator, domains: int, hp: Hyperparameters) -> dict[str, NDArray[Any]]:
    """Draw each domain's partner, and its own share of their blend."""
    cycle = rng.permutation(domains)
    next_in_cycle = np.roll(cycle, -1)
    position_in_cycle = np.argsort(cycle)
    share = rng.beta(hp["alpha"], hp["alpha"], domains)
    return {"partner": next_in_cycle[position_in_cycle], "share": share}


def loss(network: Network, batch: Batch, hp: Hyperparameters, state: State) -> Tensor:
    """Return the loss of the blended examples against both of their labels."""
    partner = batch.draws["partner"]
    share = batch.draws["share"]
    x = batch.by_domain(batch.x)
    y = batch.by_domain(batch.y)

    # Each domain's share is broadcast over its rows and over all the axes of an example.
    broadcast_shape = [-1] + [1] * (x.dim() - 1)
    blends = x[partner].lerp(x, share.view(broadcast_shape))
    logits = network(blends.flatten(0, 1))

    risks = batch.domain_means(batch.losses(logits))
    partner_losses = loss_for(batch.y).values(logits, y[partner].flatten())
    partner_risks = batch.domain_means(partner_losses)
    return (share * risks + (1 - share) * partner_risks).mean()
