"""Measures of how well probabilities are calibrated, and one correction for several models."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dgflow.evaluation.temperature import WIDEST_FACTOR, Floats, smoothed_log_loss

N_BINS = 15
LOG_FACTORS = np.linspace(-1, 1, 33) * np.log(WIDEST_FACTOR)
"""The logarithms of the factors by which a temperature may be corrected."""


def reliability_bins(probabilities: Floats, labels: NDArray[Any]) -> Floats:
    """Sort examples by confidence into bins of equal size.

    Returns
    -------
    array of shape (bins, 3)
        Each bin's mean confidence, its accuracy and its share of the examples.
    """
    confidence = probabilities.max(axis=1)
    is_correct = probabilities.argmax(axis=1) == labels
    return merge_bins(np.column_stack([confidence, is_correct, np.ones(len(labels))]))


def merge_bins(points: Floats) -> Floats:
    """Merge rows of confidence, accuracy and weight into `N_BINS` bins of equal weight."""
    order = np.argsort(points[:, 0], kind="stable")
    confidence, accuracy, weight = points[order].T
    share = weight / weight.sum()
    quantile = share.cumsum() - share / 2
    _, bin_of_point = np.unique((N_BINS * quantile).astype(int), return_inverse=True)
    bin_share = np.bincount(bin_of_point, share)
    bin_confidence = np.bincount(bin_of_point, share * confidence) / bin_share
    bin_accuracy = np.bincount(bin_of_point, share * accuracy) / bin_share
    return np.column_stack([bin_confidence, bin_accuracy, bin_share])


def calibration_error(bins: Floats) -> float:
    """Return the expected calibration error (ECE) of the bins of `reliability_bins`."""
    confidence, accuracy, share = bins.T
    return float(share @ np.abs(confidence - accuracy))


def loss_by_factor(scores: Floats, labels: NDArray[Any], n_examples: int) -> Floats:
    """Return the smoothed log loss when the scores are divided by each of `LOG_FACTORS`' factors.

    Such curves can be averaged, so one factor can be fitted to any set of models and domains.
    """
    loss_at = smoothed_log_loss(scores, labels, n_examples)
    return np.array([loss_at(factor) for factor in np.exp(LOG_FACTORS)])


def best_factor(curve: Floats) -> float:
    """Return the factor at which a curve of `loss_by_factor` is lowest, by interpolation."""
    from scipy.interpolate import CubicSpline

    if np.ptp(curve) < 1e-12:
        return 1.0
    lowest = curve.argmin()
    neighbours = LOG_FACTORS[max(lowest - 1, 0) : lowest + 2]
    fine_grid = np.linspace(neighbours[0], neighbours[-1], 201)
    losses = CubicSpline(LOG_FACTORS, curve)(fine_grid)
    return float(np.exp(fine_grid[losses.argmin()]))
