"""Standardises a numeric label, so that a model learns the same whatever its units and offset."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from dgflow.core.array_checks import require_finite
from dgflow.core.store import Arrays

ARRAY_NAME = "label_scaling"


@dataclass(frozen=True)
class LabelScaling:
    """The mean and the standard deviation of some training labels.

    If those labels are all equal, the deviation is 0 and every prediction is that label. Values in
    the label's own units are always float64, so that a label such as 1e9 + 0.5 keeps its digits.
    """

    mean: float
    deviation: float

    @classmethod
    def fit(cls, training_labels: NDArray[Any]) -> Self:
        """Measure the labels of a split's training examples."""
        # Subtracting one of the labels makes the deviation of equal labels exactly 0.
        origin = training_labels[0]
        shifted = training_labels - origin
        return cls(mean=float(origin + shifted.mean()), deviation=float(shifted.std()))

    def standardise(self, labels: NDArray[Any]) -> NDArray[np.float64]:
        """Return each label's distance from the mean, in standard deviations."""
        return (labels - self.mean) / (self.deviation or 1)

    def restore(self, standardised: NDArray[Any]) -> NDArray[np.float64]:
        """Return standardised predictions in the label's own units."""
        return self.mean + self.deviation * standardised.astype(np.float64)

    def to_arrays(self) -> Arrays:
        """Return the array that a model saves it as."""
        return {ARRAY_NAME: np.array([self.mean, self.deviation])}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        """Restore it from a model's arrays, or raise a `ValueError` if its own is damaged."""
        mean, deviation = require_finite(arrays, ARRAY_NAME, (2,)).tolist()
        if deviation < 0:
            raise ValueError(f"its array '{ARRAY_NAME}' holds a negative standard deviation")
        return cls(mean, deviation)
