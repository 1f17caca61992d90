"""The predictor that holds a user's fitted scikit-learn estimator.

The estimator is saved with skops rather than pickled, and is loaded with skops's default list of
trusted types, so that opening a model's file can run no code of its author's.
"""

import io
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from dgflow.core.array_checks import require_array, require_modest_unpacked_size, require_only
from dgflow.core.errors import DgflowError
from dgflow.core.names import join_names
from dgflow.core.store import Arrays
from dgflow.data import label_scaling
from dgflow.data.label_scaling import LabelScaling
from dgflow.data.preprocessing import FeatureMatrix
from dgflow.data.splits import Indices
from dgflow.evaluation.tasks import Regression, Task
from dgflow.evaluation.temperature import Floats
from dgflow.methods.estimator_targets import (
    ClassifierTarget,
    EstimatorTarget,
    RegressorTarget,
    estimator_type,
)

MAKE_DENSE = "Put a step such as TruncatedSVD before it in a Pipeline, to make its features dense."


@dataclass(frozen=True)
class EstimatorPredictor:
    """A fitted scikit-learn classifier or regressor, with the target that it was fitted on."""

    estimator: Any
    n_features: int
    target: EstimatorTarget

    @property
    def seen_classes(self) -> Indices:
        return self.target.seen_classes(self.estimator)

    def outputs(self, features: FeatureMatrix) -> Floats:
        # The features are copied, because an estimator may change them in place.
        return self.target.outputs(self.estimator, features.copy())

    def to_arrays(self) -> Arrays:
        import skops.io

        saved = skops.io.dumps(self.estimator)
        if untrusted := skops.io.get_untrusted_types(data=saved):
            raise _unsavable_error(untrusted)
        return {
            "estimator": np.frombuffer(saved, np.uint8),
            "estimator_shape": np.array([self.n_features, self.target.n_outputs]),
            **self.target.to_arrays(),
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        import skops.io

        saved = arrays["estimator"].tobytes()
        if untrusted := skops.io.get_untrusted_types(data=saved):
            raise DgflowError(
                f"this model holds {join_names(untrusted)}, which skops does not trust, so it was "
                "not loaded."
            )
        estimator = skops.io.loads(saved)
        n_features, n_outputs = arrays["estimator_shape"].tolist()
        if label_scaling.ARRAY_NAME in arrays:
            return cls(estimator, n_features, RegressorTarget(LabelScaling.from_arrays(arrays)))
        return cls(estimator, n_features, ClassifierTarget(n_outputs))

    @classmethod
    def from_untrusted_arrays(cls, arrays: Arrays, task: Task) -> Self:
        target: EstimatorTarget = ClassifierTarget(task.n_outputs)
        outputs = f"{task.n_outputs} classes"
        if isinstance(task, Regression):
            target = RegressorTarget(LabelScaling.from_arrays(arrays))
            outputs = "1 output"
        require_only(arrays, ["estimator", "estimator_shape", *target.to_arrays()])
        shape = require_array(arrays, "estimator_shape", np.integer, (2,))
        saved = require_array(arrays, "estimator", np.uint8, (None,))
        require_modest_unpacked_size(io.BytesIO(saved.tobytes()))

        predictor = cls.from_arrays(arrays)
        estimator = predictor.estimator
        if estimator_type(estimator) != target.estimator_type:
            raise ValueError(f"its estimator is no scikit-learn {target.estimator_type}")
        n_features = getattr(estimator, "n_features_in_", predictor.n_features)
        if shape.tolist() != [n_features, task.n_outputs]:
            raise ValueError(f"its 'estimator_shape' is not {n_features} features and {outputs}")
        target.check(estimator)
        return predictor


def _unsavable_error(untrusted_types: list[str]) -> DgflowError:
    advice = (
        "Linear models, SVMs, nearest neighbours and naive Bayes work, but trees and your own "
        "classes do not."
    )
    if all(name.startswith("scipy.sparse.") for name in untrusted_types):
        advice = f"This estimator keeps its training rows, and tfidf's are sparse. {MAKE_DENSE}"
    return DgflowError(
        f"this estimator cannot be saved safely, because it holds {join_names(untrusted_types)}. "
        f"A model's file takes only the types that skops trusts. {advice}"
    )
