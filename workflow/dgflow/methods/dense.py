"""The predictor of linear models and of networks' heads."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dgflow.core.array_checks import require_array, require_finite, require_only
from dgflow.core.store import Arrays
from dgflow.data.preprocessing import FeatureMatrix
from dgflow.data.splits import Indices
from dgflow.evaluation.tasks import Task
from dgflow.evaluation.temperature import Floats

MODEL_NAMES = {
    "head.weight": "coef",
    "head.bias": "intercept",
    "body.0.weight": "hidden_coef",
    "body.0.bias": "hidden_intercept",
}
"""The name in a model's file of each layer's array, by its name in a run."""


@dataclass(frozen=True)
class DensePredictor:
    """A linear layer, which a hidden layer of ReLUs may come before.

    Attributes
    ----------
    coef : array of shape (classes, features or hidden units)
    intercept : array of shape (classes,)
    hidden_coef : array of shape (hidden units, features), or None
    hidden_intercept : array of shape (hidden units,), or None
    """

    coef: Floats
    intercept: Floats
    hidden_coef: Floats | None = None
    hidden_intercept: Floats | None = None

    @property
    def n_features(self) -> int:
        first_layer = self.coef if self.hidden_coef is None else self.hidden_coef
        return first_layer.shape[1]

    @property
    def seen_classes(self) -> Indices:
        return np.flatnonzero(np.isfinite(self.intercept))

    def outputs(self, features: FeatureMatrix) -> Floats:
        units: Floats = features
        if self.hidden_coef is not None and self.hidden_intercept is not None:
            units = np.maximum(features @ self.hidden_coef.T + self.hidden_intercept, 0)
        return units @ self.coef.T + self.intercept

    def to_arrays(self) -> Arrays:
        return {name: array for name, array in vars(self).items() if array is not None}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        """Restore it from a model's arrays, or from a run's, which have torch's names."""
        layers = {MODEL_NAMES.get(name, name): array for name, array in arrays.items()}
        return cls(
            coef=layers["coef"],
            intercept=layers["intercept"],
            hidden_coef=layers.get("hidden_coef"),
            hidden_intercept=layers.get("hidden_intercept"),
        )

    @classmethod
    def from_untrusted_arrays(cls, arrays: Arrays, task: Task) -> Self:
        require_only(arrays, MODEL_NAMES.values())
        n_units = None
        if "hidden_coef" in arrays or "hidden_intercept" in arrays:
            n_units = len(require_finite(arrays, "hidden_coef", (None, None)))
            require_finite(arrays, "hidden_intercept", (n_units,))
        require_finite(arrays, "coef", (task.n_outputs, n_units))

        intercept = require_array(arrays, "intercept", np.floating, (task.n_outputs,))
        # A class that the model never saw has the intercept −∞, but the largest must be finite.
        if not np.isfinite(intercept.max()):
            raise ValueError("its array 'intercept' holds numbers that are not finite")
        return cls.from_arrays(arrays)
