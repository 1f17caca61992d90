"""Each task's default metric, for one example at a time. Jobs that fit models import this too."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dgflow.evaluation.metrics import Labels


def is_correct(labels: Labels, predicted: Labels) -> NDArray[np.bool_]:
    """Return whether each predicted class is the true one."""
    return predicted == labels


def absolute_errors(labels: Labels, predicted: Labels) -> NDArray[np.float64]:
    """Return how far each predicted value is from the true one."""
    return np.abs(predicted - labels)


EXAMPLE_SCORES: dict[str, Callable[[Labels, Labels], NDArray[Any]]] = {
    "accuracy": is_correct,
    "mae": absolute_errors,
}
"""The function whose mean over the examples is each metric, by the metric's name."""
