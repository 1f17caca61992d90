"""Representation self-challenging (Huang et al.): hides the features that help most."""

import torch
from torch import Tensor

from dgflow.training.batch import Batch, Network, State
from dgflow.training.search import Hyperparameters, Uniform

NAME = "RSC"
PLACE = 5
RELEASE = 1, "bc36073b3444"
IGNORES = ("anchor", "group_by")
STACKABLE = True
STATIC_LOSS = True
SEARCH = {"feature_drop": Uniform(1 / 3, 0, 0.5), "batch_drop": Uniform(1 / 3, 0, 0.5)}
LIMITS = {"feature_drop": {"at least": 0, "below": 1}, "batch_drop": {"at least": 0, "below": 1}}


def loss(network: Network, batch: Batch, hp: Hyperparameters, state: State) -> Tensor:
    features = network.features(batch.x)
    with torch.no_grad():
        # The gradient of a class's logit with respect to the features is its row of weights.
        weights = network.head_weight
        kept = (weights < _quantile(weights, 1 - hp["feature_drop"], weights.shape[1]))[batch.y]
        confidence = (-batch.losses(network.classify(features))).exp()
        lost = confidence - (-batch.losses(network.classify(features * kept))).exp()
        real = batch.layout.pooling > 0
        threshold = _quantile(lost.where(real, torch.inf), 1 - hp["batch_drop"], real.sum())
        kept = kept | (lost < threshold)[:, None]
    return batch.mean(batch.losses(network.classify(features * kept)))


def _quantile(values: Tensor, level: float | Tensor, count: int | Tensor) -> Tensor:
    """Of the `count` smallest values in each row, by linear interpolation."""
    ordered = values.sort().values
    last = values.new_full((), -1) + count
    place = level * last
    below, above = (
        ordered.index_select(-1, i.long().view(1)) for i in (place.floor(), place.ceil())
    )
    return below + place.frac() * (above - below)
