"""Confidence intervals for one model's score on a sample, which may be as small as ten examples.

A bootstrap fails on such samples: after ten right answers, it allows only an accuracy of 100%. The
intervals here allow for what the sample may have missed, as Clopper and Pearson's does.

Every function takes `units`, which numbers the examples from 0. Examples with the same number, such
as the rows of one patient, are not independent of each other.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv, gammaincinv, ndtri, stdtrit

from dgflow.evaluation.intervals import SamplingError
from dgflow.evaluation.jackknife import Integers, Jackknife
from dgflow.evaluation.metrics import (
    SMALLEST_PROBABILITY,
    Labels,
    Metric,
    Probabilities,
    predicted_classes,
)
from dgflow.evaluation.temperature import Floats

Mask = NDArray[np.bool_]
Interval = tuple[float, float]

ALPHA = 0.05
"""An interval may miss the true value this often, and half as often on either side."""
FEWEST_UNITS_FOR_JACKKNIFE = 4


def score_interval(
    metric: Metric, labels: Labels, outputs: Probabilities, units: Integers
) -> Interval:
    """Return the 95% confidence interval of a metric. Its ends are NaN if there can be none.

    Parameters
    ----------
    metric : Metric
    labels, outputs : arrays
        What the metric's function takes.
    units : array of shape (examples,)
    """
    value = metric.function(labels, outputs)
    if math.isnan(value):
        return math.nan, math.nan

    def score(rows: Mask) -> float:
        return metric.function(labels[rows], outputs[rows])

    match metric.name:
        case "accuracy":
            return share_interval(predicted_classes(outputs) == labels, units)
        case "worst_class":
            return _worst_class_interval(labels, predicted_classes(outputs), units)
        case "log_loss":
            return _log_loss_interval(labels, outputs, units)
        case "mae":
            return _mean_loss_interval(np.abs(outputs[:, 0] - labels), units)
        case "rmse":
            return _rmse_interval((outputs[:, 0] - labels) ** 2, units)
        case "r2":
            return _r2_interval(score, units)
    if metric.is_fraction and metric.task == "classification":
        is_correct = predicted_classes(outputs) == labels
        return _fraction_interval(value, _jackknife(score, units), labels, is_correct, units)
    half_width = _jackknife(score, units).half_width(ALPHA)
    return value - half_width, value + half_width


def share_interval(is_success: Mask, units: Integers, alpha: float = ALPHA) -> Interval:
    """Return the confidence interval of a share, such as that of the right answers.

    For the low end, one more unit is imagined that has only failures, and for the high end one that
    has only successes. With one example in each unit, this is exactly Clopper and Pearson's.
    """
    ends = []
    for successes in (is_success, ~is_success):
        share, size = _share_with_failed_unit(successes, units)
        ends.append(_beta_quantile(share * size, (1 - share) * size, alpha / 2))
    return ends[0], 1 - ends[1]


def _share_with_failed_unit(is_success: Mask, units: Integers) -> tuple[float, float]:
    """Add an average unit of failures, and return the share and the effective sample size."""
    sizes = np.bincount(units)
    successes = np.append(np.bincount(units, is_success)[sizes > 0], 0)
    sizes = np.append(sizes[sizes > 0], sizes[sizes > 0].mean())
    share = successes.sum() / sizes.sum()
    if share == 0:
        return 0, len(sizes)
    # This is the variance that the Bayesian bootstrap of the units gives.
    variance = np.sum((successes - share * sizes) ** 2) / sizes.sum() ** 2
    variance *= len(sizes) / (len(sizes) + 1)
    return share, min(share * (1 - share) / variance - 1, sizes.sum())


def _beta_quantile(successes: float, failures: float, level: float) -> float:
    return float(betaincinv(successes, failures, level)) if successes > 0 else 0.0


def _worst_class_interval(labels: Labels, y_pred: Labels, units: Integers) -> Interval:
    """Return the interval of the lowest recall. Its high end is corrected as Bonferroni did."""
    classes = np.unique(labels)
    lows = []
    highs = []
    for label in classes:
        rows = labels == label
        is_correct = y_pred[rows] == label
        lows.append(share_interval(is_correct, units[rows])[0])
        highs.append(share_interval(is_correct, units[rows], ALPHA / len(classes))[1])
    return min(lows), min(highs)


def _fraction_interval(
    value: float, error: SamplingError, labels: Labels, is_correct: Mask, units: Integers
) -> Interval:
    """Return Clopper and Pearson's interval at the effective sample size, as Korn and Graubard do.

    The size follows from the standard error. Since that is 0 for a perfect score, the size is at
    most that of a mean over the classes, allowing for the units.
    """
    _, class_sizes = np.unique(labels, return_counts=True)
    size = len(class_sizes) ** 2 / np.sum(1 / class_sizes)
    _, size_with_units = _share_with_failed_unit(is_correct, units)
    size *= size_with_units / (len(labels) + 1)
    if 0 < value < 1 and error.standard_error > 0:
        standard_error = error.half_width(ALPHA) / ndtri(1 - ALPHA / 2)
        size = min(size, value * (1 - value) / standard_error**2)

    successes = value * size
    failures = size - successes
    low = _beta_quantile(successes, failures + 1, ALPHA / 2)
    return low, 1 - _beta_quantile(failures, successes + 1, ALPHA / 2)


def _log_loss_interval(labels: Labels, probabilities: Probabilities, units: Integers) -> Interval:
    """Return the interval of the log loss, allowing for a mistake that the sample lacks."""
    true_class = probabilities[np.arange(len(labels)), labels]
    losses = -np.log(np.fmax(true_class, SMALLEST_PROBABILITY))
    doubts = np.fmax(1 - probabilities.max(axis=1), SMALLEST_PROBABILITY)
    return _mean_loss_interval(losses, units, unseen_loss=float(np.median(-np.log(doubts))))


def _rmse_interval(squared_errors: Floats, units: Integers) -> Interval:
    """Return the interval of the RMSE, which one error beyond those in the sample can dominate."""
    mean_by_unit = np.bincount(units, squared_errors) / np.bincount(units).clip(1)
    low, high = _mean_loss_interval(squared_errors, units, 2 * mean_by_unit.max())
    return math.sqrt(low), math.sqrt(high)


def _mean_loss_interval(losses: Floats, units: Integers, unseen_loss: float = 0) -> Interval:
    """Return a gamma interval for the mean of losses that are not negative.

    As in Fay and Feuer's, its high end allows for one more unit with a large loss. That is the
    largest in the sample, or `unseen_loss` for each example if that is more.
    """
    n_examples = len(losses)
    sizes = np.bincount(units)
    totals = np.bincount(units, losses)
    n_units = np.count_nonzero(sizes)
    if n_units < 2:
        return math.nan, math.nan
    mean = float(losses.mean())
    variance = np.sum((totals - mean * sizes) ** 2) / n_examples**2 * n_units / (n_units - 1)
    # The variance is itself uncertain, which Student's distribution allows for.
    variance *= (stdtrit(n_units - 1, ALPHA / 2) / ndtri(ALPHA / 2)) ** 2

    extra = max(totals.max() / n_examples, unseen_loss / n_units)
    low = _gamma_quantile(mean, variance, ALPHA / 2)
    return low, _gamma_quantile(mean + extra, variance + extra**2, 1 - ALPHA / 2)


def _gamma_quantile(mean: float, variance: float, level: float) -> float:
    if variance == 0:
        return mean
    return float(gammaincinv(mean**2 / variance, level) * variance / mean)


def _r2_interval(score: Callable[[Mask], float], units: Integers) -> Interval:
    """Return Student's interval for R² on the scale of ln(1 − R²), which keeps it below 1."""

    def log_unexplained(rows: Mask) -> float:
        return math.log(max(1 - score(rows), np.finfo(float).eps))

    centre = log_unexplained(np.ones(len(units), bool))
    half_width = _jackknife(log_unexplained, units).half_width(ALPHA)
    with np.errstate(over="ignore"):
        low, high = 1 - np.exp([centre + half_width, centre - half_width])
    return float(low), float(high)


def _jackknife(score: Callable[[Mask], float], units: Integers) -> SamplingError:
    """Return the standard error of any score, which is NaN if the units are too few."""
    jackknife = Jackknife(units, np.zeros_like(units), is_reused=False)
    if jackknife.n_blocks < FEWEST_UNITS_FOR_JACKKNIFE:
        return SamplingError(math.nan, 1)
    return jackknife.error(jackknife.changes(score, np.arange(len(units))))
