"""Cross-validation of several configurations of a model at once."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dgflow.evaluation.metrics import (
    Labels,
    Metric,
    MetricValues,
    mean_over_groups,
    score_by_group,
)
from dgflow.evaluation.tasks import Task
from dgflow.evaluation.temperature import Floats

Indices = NDArray[np.intp]

SAMPLE_SIZE = 5000
"""The most validation examples whose outputs are kept. More would hardly move a temperature."""


class Fold(NamedTuple):
    """The rows that a model is fitted on, and the rows that it is then scored on."""

    train: Indices
    validation: Indices


@dataclass(frozen=True)
class ValidationResult:
    """How one configuration did on examples that it was not fitted on.

    Attributes
    ----------
    by_group : list of dict
        For each group of each fold, the values of the metrics that need no calibration.
    outputs : array of shape (examples, classes)
        The model's scores for an evenly spaced sample of the validation examples.
    labels, groups : arrays of shape (examples,)
        The label of each example in that sample, and the number of its group.
    metrics : sequence of Metric
    task : Task
    """

    by_group: list[MetricValues]
    outputs: Floats
    labels: Labels
    groups: Indices
    metrics: Sequence[Metric]
    task: Task

    @cached_property
    def temperature(self) -> float:
        """The temperature that calibrates the outputs."""
        return self.task.fit_temperature(self.outputs, self.labels)

    @property
    def probabilities(self) -> Floats:
        """The calibrated probabilities for the sample, or in regression the predicted values."""
        return self.task.to_predictions(self.outputs, self.temperature)

    @cached_property
    def values(self) -> MetricValues:
        """Each metric's mean over the groups."""
        values = mean_over_groups(self.by_group)
        # The temperature is known only after the last fold, so these are scored on the sample.
        if metrics := [metric for metric in self.metrics if metric.needs_calibration]:
            by_group = score_by_group(self.labels, self.probabilities, self.groups, metrics)
            values |= mean_over_groups(by_group)
        return values


def leave_one_group_out(rows: Indices, groups: NDArray[Any]) -> list[Fold]:
    """Return a fold for each group, in sorted order. `groups` has an entry for each of `rows`."""
    return [Fold(rows[groups != group], rows[groups == group]) for group in np.unique(groups)]


def sample_stride(n_examples: int) -> int:
    """Return the step that takes at most `SAMPLE_SIZE` of this many examples."""
    return 1 + n_examples // SAMPLE_SIZE


def cross_validate(
    fit_and_predict: Callable[[Fold], Iterable[Floats]],
    folds: Sequence[Fold],
    labels: Labels,
    task: Task,
    metrics: Sequence[Metric],
    domains: Indices | None = None,
) -> list[ValidationResult]:
    """Score each configuration of a model on each fold.

    Parameters
    ----------
    fit_and_predict : callable
        Fits every configuration on a fold's training rows, and yields each one's scores for the
        validation rows, as an array of shape (rows, classes).
    folds : sequence of Fold
        Their validation rows are sampled at even steps, so they must be in no regular order. A
        `Dataset` ensures that by sorting its examples by their hashes.
    labels : array of shape (examples,)
    task : Task
    metrics : sequence of Metric
    domains : array of shape (examples,), optional
        If given, each domain in a fold is a group of its own, so that every domain counts
        equally. Otherwise each fold is one group.

    Returns
    -------
    list of ValidationResult
        One for each configuration, in the order in which they were yielded.
    """
    if domains is None:
        domains = np.zeros(len(labels), np.intp)
    uncalibrated_metrics = [metric for metric in metrics if not metric.needs_calibration]
    stride = sample_stride(sum(len(fold.validation) for fold in folds))

    values: dict[int, list[MetricValues]] = defaultdict(list)
    sampled_outputs: dict[int, list[Floats]] = defaultdict(list)
    sampled_labels = []
    sampled_groups = []
    for fold_number, fold in enumerate(folds):
        fold_labels = labels[fold.validation]
        groups = fold_number * (domains.max() + 1) + domains[fold.validation]
        sampled_labels.append(fold_labels[::stride])
        sampled_groups.append(groups[::stride])
        for configuration, outputs in enumerate(fit_and_predict(fold)):
            values[configuration] += score_by_group(
                fold_labels, task.to_predictions(outputs), groups, uncalibrated_metrics
            )
            sampled_outputs[configuration].append(outputs[::stride].astype(task.stored_type))

    return [
        ValidationResult(
            by_group=values[configuration],
            outputs=np.concatenate(sampled_outputs.pop(configuration)),
            labels=np.concatenate(sampled_labels),
            groups=np.concatenate(sampled_groups),
            metrics=metrics,
            task=task,
        )
        for configuration in values
    ]
