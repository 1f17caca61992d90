"""Model selection: choosing one configuration by its validation scores, after training is over.

Every choice in dgflow, of a C, a trial or a checkpoint, is made by `best_index`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dgflow.evaluation.metrics import METRICS, Metric, MetricValues, default_metric

ROUNDING = 1e-12
USABLE_LOSS_FACTOR = 1.1
USABLE_LOSS_SLACK = 0.01
USABLE_ACCURACY_SLACK = 0.02


@dataclass(frozen=True)
class Choice:
    """The record of how an exported model's configuration was chosen.

    Attributes
    ----------
    metric : str
        The metric that chose it.
    rule : str
        Which examples the metric was computed on; see `Run.rule`.
    validation : float or None
        The value of the metric on those examples.
    hyperparameters : dict
    tried : int
        The number of trials, or of values of C, that it was chosen from.
    flags : list of str
        Anything that went wrong in its training.
    seed : int
    domains : list of str
        The domains that it was fitted on.
    trial, step : int or None
        Its trial in a random search, and its checkpoint if it is a network.
    candidates : dict
        The leaderboard's score for each candidate among which it was recommended.
    margin : float or None
        The margin of that recommendation.
    """

    metric: str
    rule: str
    validation: float | None
    hyperparameters: dict[str, Any]
    tried: int
    flags: list[str]
    seed: int
    domains: list[str]
    trial: int | None = None
    step: int | None = None
    candidates: dict[str, float] = field(default_factory=dict)
    margin: float | None = None


def best_index(scores: ArrayLike, *tie_breakers: ArrayLike, tolerance: float = ROUNDING) -> int:
    """Return the index of the greatest score.

    Parameters
    ----------
    scores : array-like of shape (configurations,)
    *tie_breakers : array-like of shape (configurations,)
        Further scores, which are used in turn among those that tie. After them, the first wins.
    tolerance : float
        Scores that differ by no more than this are tied.

    Examples
    --------
    >>> best_index([0.7, 0.9, 0.9])
    1
    >>> best_index([0.7, 0.9, 0.9], [3, 1, 2])
    2
    """
    remaining = np.arange(np.size(scores))
    for criterion in (scores, *tie_breakers):
        values = np.asarray(criterion, dtype=np.float64)[remaining]
        remaining = remaining[values >= values.max() - tolerance]
    return int(remaining[0])


def select(validations: Sequence[MetricValues], metric: Metric) -> int:
    """Return the index of the configuration whose validation values are best by the metric.

    The task's default metric breaks ties, because one such as the worst class's recall is often 0
    throughout. It therefore also decides when no configuration has a value of the metric.
    """
    scores = _rounded_scores(validations, metric)
    tie_breakers = _rounded_scores(validations, default_metric(metric.task))
    return best_index(scores, tie_breakers, tolerance=0)


def select_by_each(validations: Sequence[MetricValues]) -> list[int]:
    """Return the sorted indices of the configurations that any of their metrics would select."""
    metrics = [metric for name, metric in METRICS.items() if name in validations[0]]
    return sorted({select(validations, metric) for metric in metrics})


def with_usable_probabilities(validations: Sequence[MetricValues]) -> list[int]:
    """Return the indices of the configurations whose log loss is close to the best.

    AUROC judges only the order of the examples, so its best configuration may give them all one
    label. Accuracy stands in for runs that recorded no log loss.
    """
    if all("log_loss" in validation for validation in validations):
        losses = -np.array(_rounded_scores(validations, METRICS["log_loss"]))
        is_usable = losses <= USABLE_LOSS_FACTOR * losses.min() + USABLE_LOSS_SLACK
    else:
        accuracies = np.array(_rounded_scores(validations, METRICS["accuracy"]))
        is_usable = accuracies >= accuracies.max() - USABLE_ACCURACY_SLACK
    return np.flatnonzero(is_usable).tolist()


def _rounded_scores(validations: Sequence[MetricValues], metric: Metric) -> list[float]:
    """Return the metric's values with a sign that makes greater better, and −∞ for none.

    They are rounded, so that whether two of them tie does not depend on the others. A search can
    then drop a configuration as soon as it has been beaten.
    """
    values = [validation.get(metric.name) for validation in validations]
    return [-np.inf if value is None else round(metric.sign * value, 12) for value in values]
