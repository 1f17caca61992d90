"""Representation self-challenging (Huang et al.) hides the features that help the most.

The fraction `feature_drop` of an example's features that most raise its label's logit are set to
zero. This is done only for the fraction `batch_drop` of the examples that it hurts the most.

    loss = mean cross-entropy of head(mask · features)
"""

import torch
from torch import Tensor

from dgflow.training.batch import Batch, Network, State
from dgflow.training.search import Hyperparameters, Uniform

NAME = "RSC"
RELEASE = 1, "009bb8d26b78"
IGNORES = ("anchor", "group_by")
NEEDS_CLASSES = True
STACKABLE = True
STATIC_LOSS = True
SEARCH = {"feature_drop": Uniform(1 / 3, 0, 0.5), "batch_drop": Uniform(1 / 3, 0, 0.5)}
LIMITS = {"feature_drop": {"at least": 0, "below": 1}, "batch_drop": {"at least": 0, "below": 1}}


def loss(network: Network, batch: Batch, hp: Hyperparameters, state: State) -> Tensor:
    """Return the risk with the most helpful features hidden."""
    features = network.features(batch.x)
    with torch.no_grad():
        is_kept = _feature_mask(network, features, batch, hp)
    return batch.mean(batch.losses(network.classify(features * is_kept)))


def _feature_mask(network: Network, features: Tensor, batch: Batch, hp: Hyperparameters) -> Tensor:
    """Return which features each example keeps, with shape (rows, features)."""
    # The gradient of a class's logit with respect to the features is its row of weights.
    weights = network.head_weight
    weight_thresholds = _quantile(weights, 1 - hp["feature_drop"], count=weights.shape[1])
    is_weak_feature = (weights < weight_thresholds)[batch.y]

    # The probability of an example's label is exp(−cross-entropy).
    confidence = (-batch.losses(network.classify(features))).exp()
    masked_confidence = (-batch.losses(network.classify(features * is_weak_feature))).exp()
    confidence_drop = confidence - masked_confidence

    # Rows of padding are sorted last, so that the quantile leaves them out.
    is_example = batch.layout.pooling > 0
    padded_drop = confidence_drop.where(is_example, torch.inf)
    drop_threshold = _quantile(padded_drop, 1 - hp["batch_drop"], count=is_example.sum())
    is_spared = confidence_drop < drop_threshold
    return is_weak_feature | is_spared[:, None]


def _quantile(values: Tensor, level: float | Tensor, count: int | Tensor) -> Tensor:
    """Return a quantile of the `count` smallest values in each row, by linear interpolation.

    Unlike `torch.quantile`, this allows the level and the count to differ between stacked trials.
    """
    ordered = values.sort().values
    # Adding to a tensor gives a tensor whether or not `count` is one.
    last_index = values.new_full((), -1) + count
    position = level * last_index
    below = ordered.index_select(-1, position.floor().long().view(1))
    above = ordered.index_select(-1, position.ceil().long().view(1))
    return below + position.frac() * (above - below)
