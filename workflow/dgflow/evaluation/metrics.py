"""The metrics. Each averages over the classes that its examples have, and higher is better.

They are scikit-learn's, whose checks would take longer than training where domains are many.
"""

import math
from collections.abc import Callable, Iterable
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

Metrics = dict[str, float | None]
"""By name; None where a metric is undefined."""


def predicted_by(probabilities: NDArray[Any]) -> NDArray[np.intp]:
    """The likeliest class; −1 where a network has diverged."""
    return np.where(np.isnan(probabilities).any(axis=1), -1, probabilities.argmax(axis=1))


class Outcome:
    """One model's answers on one domain. The counts are of the classes that the domain has."""

    def __init__(self, labels: NDArray[Any], probabilities: NDArray[Any]) -> None:
        self.labels, self.probabilities = labels, probabilities
        self.classes, self.sizes = np.unique(labels, return_counts=True)
        predicted = predicted_by(probabilities)
        self.hits, self.claimed = (
            np.bincount(predicted[counted], minlength=probabilities.shape[1])[self.classes]
            for counted in (predicted == labels, predicted >= 0)
        )


def auroc(outcome: Outcome) -> float:
    """One class against the rest: the chance that a member outranks another example."""
    if len(outcome.classes) < 2:
        return math.nan
    areas = []
    for label in outcome.classes:
        scores, is_member = np.nan_to_num(outcome.probabilities[:, label]), outcome.labels == label
        others = np.sort(scores[~is_member])
        below = np.searchsorted(others, scores[is_member], "left")
        not_above = np.searchsorted(others, scores[is_member], "right")
        areas.append((below + not_above).mean() / 2 / len(others))
    return fmean(areas)


METRICS: dict[str, Callable[[Outcome], float]] = {
    "accuracy": lambda found: found.hits.sum() / found.sizes.sum(),
    "balanced_accuracy": lambda found: (found.hits / found.sizes).mean(),
    "macro_f1": lambda found: (2 * found.hits / (found.sizes + found.claimed)).mean(),
    "worst_class": lambda found: (found.hits / found.sizes).min(),
    "auroc": auroc,
}


def in_words(metric: str) -> str:
    special = {"macro_f1": "macro-F1", "worst_class": "worst-class accuracy", "auroc": "AUROC"}
    return special.get(metric, metric.replace("_", " "))


def metrics_by_group(
    labels: NDArray[Any], probabilities: NDArray[Any], groups: NDArray[Any]
) -> list[Metrics]:
    """For each group, in sorted order."""
    order = np.argsort(groups, kind="stable")
    found: list[Metrics] = []
    for rows in np.split(order, np.unique(groups[order], return_index=True)[1][1:]):
        outcome = Outcome(labels[rows], probabilities[rows])
        values = {name: float(metric(outcome)) for name, metric in METRICS.items()}
        found.append({name: None if math.isnan(x) else x for name, x in values.items()})
    return found


def mean_metrics(each: Iterable[Metrics]) -> Metrics:
    """Each metric's mean over the groups in which it is defined."""
    groups = list(each)
    defined = {name: [x for own in groups if (x := own[name]) is not None] for name in METRICS}
    return {name: fmean(values) if values else None for name, values in defined.items()}
