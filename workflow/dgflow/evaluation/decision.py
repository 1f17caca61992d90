"""The decision rule, which aims a trained model's labels at a metric.

Models are trained to find the likeliest class, which suits accuracy. A metric that weighs rare
classes more needs one offset for each class: the label is the class with the highest
ln(probability) + offset. The offsets come from training and validation examples alone.

They are kept simple on purpose. Offsets that are fitted freely on left-out domains learn those
domains' quirks, and do worse on the next one.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from dgflow.evaluation.metrics import (
    METRICS,
    Labels,
    Metric,
    MetricValues,
    Outputs,
    Probabilities,
    mean_over_groups,
    predicted_classes,
    score_by_group,
)
from dgflow.evaluation.recalibration import fit_recalibration
from dgflow.evaluation.temperature import Floats, to_probabilities, to_scores

STRENGTHS = (0, 0.25, 0.5, 0.75, 1)
"""The multiples of −ln(class share) that are tried as offsets."""
LEAST_GAIN = 0.01
"""An unusual multiple must gain this beyond its standard error, to allow for domains' quirks."""
LEAST_VARIETY = 0.1
"""A model has collapsed if its predictions vary less than this share of what the labels do."""
N_EQUALISING_STEPS = 30
MOST_EQUALISING_FOLDS = 5
PRIOR_EXAMPLES = 2
"""An extra offset of 1 has to gain this many of its class's examples, so rare classes move less."""


@dataclass(frozen=True)
class Decision:
    """What is done to a model's probabilities before a label is chosen. By default, nothing.

    Attributes
    ----------
    slope : float
    biases : list of float, or None
        The repaired probabilities are softmax(slope × ln p + biases), if they needed repair.
    offsets : list of float, or None
        What is added to the logarithms of the repaired probabilities to choose a label.
    """

    slope: float = 1.0
    biases: list[float] | None = None
    offsets: list[float] | None = None

    def repair(self, probabilities: Probabilities) -> Probabilities:
        """Return the probabilities that the model reports."""
        return _transform(probabilities, self.slope, self.biases)

    def shift(self, repaired: Probabilities) -> Probabilities:
        """Return repaired probabilities reweighted so that the greatest is the label's."""
        return _transform(repaired, 1.0, self.offsets)

    def predict(self, probabilities: Probabilities) -> Labels:
        """Return each example's class, or −1 where a network has diverged."""
        return predicted_classes(self.shift(self.repair(probabilities)))

    def scaled(self, factor: float) -> "Decision":
        """Return the same decision for log probabilities that are `factor` times as large."""
        return Decision(self.slope, _times(self.biases, factor), _times(self.offsets, factor))


class _Shift(NamedTuple):
    """Some offsets, and the validation value of a metric with them."""

    offsets: Floats
    value: float


def shifted_values(
    validation: Outputs, class_counts: ArrayLike, metrics: Sequence[Metric] | None = None
) -> MetricValues:
    """Return each metric's validation value when the labels are aimed at that metric.

    Parameters
    ----------
    validation : Outputs
        A model's calibrated probabilities for the validation examples.
    class_counts : array-like of shape (classes,)
        The number of training examples of each class.
    metrics : list of Metric, optional
        By default, all of `METRICS`. Those that need no offsets are left out of the result.
    """
    metrics = [metric for metric in metrics or METRICS.values() if metric.class_balance]
    if not metrics or not depends_on_input(validation):
        return {}
    shifts = _best_shifts(validation, class_counts, metrics)
    return {name: shift.value for name, shift in shifts.items()}


def fit_decision(validation: Outputs, class_counts: ArrayLike, metric: Metric) -> Decision:
    """Return the repair and the offsets that suit a metric. See `shifted_values` for the inputs."""
    if not metric.adjusts_models or not depends_on_input(validation):
        return Decision()
    repair = Decision()
    if recalibration := fit_recalibration(validation.labels, validation.probabilities):
        repair = Decision(recalibration.slope, recalibration.biases.tolist())
        validation = validation._replace(probabilities=repair.repair(validation.probabilities))

    if not metric.judges_labels:
        # Such a metric leaves the labels free, but they must be of some use.
        predicted = predicted_classes(validation.probabilities)
        if not has_collapsed(validation.labels, predicted, validation.groups):
            return repair
        metric = METRICS["balanced_accuracy"]
    offsets = _best_shifts(validation, class_counts, [metric])[metric.name].offsets
    if metric.name == "worst_class" and _equalising_helps(validation, offsets):
        offsets = _equalise_recalls(validation, offsets)
    return Decision(repair.slope, repair.biases, offsets.tolist() if offsets.any() else None)


def balancing_offsets(class_counts: ArrayLike) -> Floats:
    """Return the offsets that make all classes equally likely beforehand: −ln(class share).

    They are centred, so that equal counts give zeros. A class without examples gets 0.
    """
    counts = np.asarray(class_counts, dtype=np.float64)
    occurs = counts > 0
    offsets = np.zeros(len(counts))
    offsets[occurs] = np.log(counts[occurs].mean() / counts[occurs])
    return offsets


def has_collapsed(
    labels: Labels,
    predicted: Labels,
    groups: Labels | None = None,
    least_variety: float = LEAST_VARIETY,
) -> bool:
    """Return whether nearly all examples get one class, though their labels vary.

    With `groups`, that class may differ from group to group.
    """
    if groups is None:
        groups = np.zeros_like(labels)
    n_other_labels = 0
    n_other_predictions = 0
    for group in np.unique(groups):
        n_other_labels += _count_outside_commonest(labels[groups == group])
        n_other_predictions += _count_outside_commonest(predicted[groups == group])
    return n_other_predictions < least_variety * n_other_labels


def depends_on_input(validation: Outputs) -> bool:
    """Return False for a network that has diverged, and for a model that ignores its input."""
    _, probabilities, groups = validation
    if np.isnan(probabilities).any():
        return False
    _, first_rows, group_of_row = np.unique(groups, return_index=True, return_inverse=True)
    return bool((probabilities != probabilities[first_rows[group_of_row]]).any())


def _count_outside_commonest(classes: Labels) -> int:
    _, counts = np.unique(classes, return_counts=True)
    return int(len(classes) - counts.max())


def _transform(
    probabilities: Probabilities, slope: float, additions: list[float] | None
) -> Probabilities:
    """Return softmax(slope × ln p + additions). Rows of NaN stay as they are."""
    if additions is None:
        return probabilities
    transformed = to_probabilities(slope * to_scores(probabilities) + additions, temperature=1)
    return np.where(np.isnan(probabilities), np.nan, transformed)


def _times(values: list[float] | None, factor: float) -> list[float] | None:
    return None if values is None else [factor * value for value in values]


def _best_shifts(
    validation: Outputs, class_counts: ArrayLike, metrics: list[Metric]
) -> dict[str, _Shift]:
    """Return the multiple of `balancing_offsets` that suits each metric, keyed by its name.

    The metric's own `class_balance` is right for calibrated probabilities. Another multiple is
    taken only if it is clearly better, as for a model that weighs classes itself.
    """
    labels, probabilities, groups = validation
    scores = to_scores(probabilities)
    balancing = balancing_offsets(class_counts)

    @cache
    def values_at(strength: float) -> MetricValues:
        by_group = score_by_group(labels, scores + strength * balancing, groups, metrics)
        return mean_over_groups(by_group)

    def shift_by(strength: float, metric: Metric) -> _Shift:
        value = values_at(strength)[metric.name]
        return _Shift(strength * balancing, -metric.sign * np.inf if value is None else value)

    def best_shift(metric: Metric) -> _Shift:
        usual = shift_by(metric.class_balance, metric)
        if not balancing.any():
            return usual
        other_strengths = [strength for strength in STRENGTHS if strength != metric.class_balance]
        others = [shift_by(strength, metric) for strength in other_strengths]
        best = max(others, key=lambda shift: metric.sign * shift.value)
        gain = metric.sign * (best.value - usual.value)
        return best if gain > LEAST_GAIN + _standard_error_of_mean_recall(labels) else usual

    return {metric.name: best_shift(metric) for metric in metrics}


def _standard_error_of_mean_recall(labels: Labels) -> float:
    """Return the largest standard error that balanced accuracy can have on these examples."""
    _, counts = np.unique(labels, return_counts=True)
    return float(np.sqrt(np.sum(0.25 / counts)) / len(counts))


def _equalise_recalls(validation: Outputs, offsets: Floats) -> Floats:
    """Return the offsets moved, in shrinking steps, in favour of the classes of low recall."""
    labels = validation.labels
    scores = to_scores(validation.probabilities) + offsets
    counts = np.bincount(labels, minlength=len(offsets))
    occurs = counts > 0
    extra = np.zeros(len(offsets))
    for step in range(N_EQUALISING_STEPS):
        is_correct = (scores + extra).argmax(axis=1) == labels
        recalls = np.bincount(labels, is_correct, len(offsets))[occurs] / counts[occurs]
        penalty = PRIOR_EXAMPLES * extra[occurs] / counts[occurs]
        step_size = 2 / (1 + step / 10)
        extra[occurs] += step_size * (recalls.mean() - recalls - penalty)
    return offsets + extra


def _equalising_helps(validation: Outputs, offsets: Floats) -> bool:
    """Return whether equal recalls on some domains raise the worst recall on the others."""
    _, group_of_row = np.unique(validation.groups, return_inverse=True)
    has_one_group = not group_of_row.any()
    units = np.arange(len(group_of_row)) if has_one_group else group_of_row
    fold_of_row = units % MOST_EQUALISING_FOLDS

    worst_recall = METRICS["worst_class"].function
    gain = 0.0
    for fold in np.unique(fold_of_row):
        left_out = validation.at(fold_of_row == fold)
        equalised = _equalise_recalls(validation.at(fold_of_row != fold), offsets)
        scores = to_scores(left_out.probabilities)
        gain += worst_recall(left_out.labels, scores + equalised)
        gain -= worst_recall(left_out.labels, scores + offsets)
    return gain > 0
