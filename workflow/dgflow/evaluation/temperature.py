"""Turns a classifier's scores into probabilities, by a softmax with one temperature."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# Relative to the scores' spread. Beyond these, rounding would lose the order of the classes.
WIDEST_FACTOR = 50
ROWS_FOR_TEMPERATURE = 5000
"""More would hardly move one number."""


def spread_of(scores: NDArray[Any]) -> float:
    """A class that the model never saw scores −∞, and does not count."""
    return float(scores[np.isfinite(scores)].std()) or 1.0


def smoothed_log_loss(scores: NDArray[Any], labels: NDArray[Any], examples: int) -> float:
    """With Platt's targets: 1 / (examples + 2) of each label goes to the other classes.

    Else a few examples that are all labelled rightly would call for certainty. Those of a class
    that the model never saw are left out, since no temperature helps them.
    """
    from scipy.special import log_softmax

    rows = np.flatnonzero(np.isfinite(scores[np.arange(len(labels)), labels]))
    if not len(rows):
        return 0.0
    logs, doubt = log_softmax(scores[rows], axis=1), 1 / (examples + 2)
    own, is_seen = logs[np.arange(len(rows)), labels[rows]], np.isfinite(logs)
    others = (logs.sum(axis=1, where=is_seen) - own) / np.maximum(is_seen.sum(axis=1) - 1, 1)
    return -float(np.mean((1 - doubt) * own + doubt * others))


def fitted_temperature(scores: NDArray[Any], labels: NDArray[Any]) -> float:
    """The T that gives softmax(scores / T) the least log loss."""
    # Not at the top, since SciPy would slow the start of the many jobs that never calibrate.
    from scipy.optimize import minimize_scalar

    scores = scores.astype(np.float64)
    centre, reach = np.log(spread_of(scores)), np.log(WIDEST_FACTOR)

    def loss(log_temperature: float) -> float:
        return smoothed_log_loss(scores / np.exp(log_temperature), labels, len(labels))

    return float(np.exp(minimize_scalar(loss, bounds=(centre - reach, centre + reach)).x))
