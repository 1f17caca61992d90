"""How well probabilities are calibrated, and one factor that mends several models' at once."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dgflow.evaluation.temperature import WIDEST_FACTOR, smoothed_log_loss
from dgflow.theory.risk_variance import Floats

BINS = 15
LEAST_PROBABILITY = 1e-15
LOG_FACTORS = np.linspace(-1, 1, 33) * np.log(WIDEST_FACTOR)


def scores_behind(probabilities: NDArray[Any]) -> Floats:
    """Up to a constant in each row. A diverged network's are all equal."""
    floored = np.fmax(probabilities, np.finfo(np.float32).tiny, dtype=np.float64)
    return np.where((probabilities == 0).all(axis=0), -np.inf, np.log(floored))


def log_loss(probabilities: Floats, labels: NDArray[Any]) -> float:
    own = probabilities[np.arange(len(labels)), labels]
    return -float(np.log(np.maximum(own, LEAST_PROBABILITY)).mean())


def reliability(probabilities: Floats, labels: NDArray[Any]) -> Floats:
    """A row for each bin of equal size: its confidence, its accuracy and its share."""
    is_right = probabilities.argmax(axis=1) == labels
    return binned(np.column_stack([probabilities.max(axis=1), is_right, np.ones(len(labels))]))


def binned(points: Floats) -> Floats:
    """Merges rows of confidence, accuracy and weight into bins of equal weight."""
    confidence, accuracy, weight = points[np.argsort(points[:, 0], kind="stable")].T
    share = weight / weight.sum()
    place = np.unique((BINS * (share.cumsum() - share / 2)).astype(int), return_inverse=True)[1]
    shares = np.bincount(place, share)
    means = (np.bincount(place, share * values) / shares for values in (confidence, accuracy))
    return np.column_stack([*means, shares])


def calibration_error(bins: Floats) -> float:
    """The ECE."""
    confidence, accuracy, share = bins.T
    return float(share @ np.abs(confidence - accuracy))


def loss_by_factor(scores: Floats, labels: NDArray[Any], examples: int) -> Floats:
    """A curve over `LOG_FACTORS`. Curves add up, so one factor can be fitted to any set of them."""
    return np.array([smoothed_log_loss(scores / f, labels, examples) for f in np.exp(LOG_FACTORS)])


def best_factor(curve: Floats) -> float:
    """What the scores behind the curve are best divided by."""
    from scipy.interpolate import CubicSpline

    if np.ptp(curve) < 1e-12:
        return 1.0
    near = LOG_FACTORS[max(curve.argmin() - 1, 0) : curve.argmin() + 2]
    fine = np.linspace(near[0], near[-1], 201)
    return float(np.exp(fine[CubicSpline(LOG_FACTORS, curve)(fine).argmin()]))
