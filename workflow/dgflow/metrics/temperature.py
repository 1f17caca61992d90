"""Turns a classifier's scores into probabilities."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

# Relative to the scores' spread. Beyond these, rounding would lose the order of the classes.
WIDEST_FACTOR = 50


def spread_of(scores: NDArray[Any]) -> float:
    """A class that the model never saw scores −∞, and does not count."""
    return float(scores[np.isfinite(scores)].std()) or 1.0


def fitted_temperature(scores: NDArray[Any], labels: NDArray[np.intp]) -> float:
    """The T that gives softmax(scores / T) the least log loss."""
    known = np.flatnonzero(np.isfinite(scores[np.arange(len(labels)), labels]))
    centre, reach = np.log(spread_of(scores)), np.log(WIDEST_FACTOR)
    if not len(known):
        return float(np.exp(centre))

    def log_loss(log_temperature: float) -> float:
        return -log_softmax(scores / np.exp(log_temperature), axis=1)[known, labels[known]].mean()

    return float(np.exp(minimize_scalar(log_loss, bounds=(centre - reach, centre + reach)).x))
