"""What a user's estimator learns to predict: classes, or a label that has been standardised.

A target holds all that differs between a scikit-learn classifier and a regressor.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from dgflow.core.errors import DgflowError
from dgflow.core.store import Arrays
from dgflow.data.label_scaling import LabelScaling
from dgflow.data.preprocessing import FeatureMatrix
from dgflow.data.splits import Indices
from dgflow.evaluation.metrics import Labels
from dgflow.evaluation.tasks import Regression, Task
from dgflow.evaluation.temperature import Floats

# This much probability is spread over the classes before logarithms are taken. An estimator such
# as nearest neighbours gives exact zeros, which no temperature could calibrate.
SMOOTHING = 0.01

UNSCALED = LabelScaling(mean=0.0, deviation=1.0)


@dataclass(frozen=True)
class ClassifierTarget:
    """The target of a classifier, whose classes are numbers below `n_outputs`.

    Attributes
    ----------
    estimator_type : str
        scikit-learn's word for the estimators that suit it.
    example : str
        Such an estimator, for messages.
    """

    estimator_type: ClassVar[str] = "classifier"
    example: ClassVar[str] = "LogisticRegression()"
    n_outputs: int

    def encode(self, labels: Labels) -> Labels:
        """Return the labels that the estimator is fitted on."""
        return labels

    def constant_estimator(self) -> Any:
        """Return the estimator that stands in for the user's if all the labels are equal."""
        from sklearn.dummy import DummyClassifier

        return DummyClassifier()

    def seen_classes(self, estimator: Any) -> Indices:
        """Return the classes that a fitted estimator was trained on."""
        return np.asarray(estimator.classes_)

    def outputs(self, estimator: Any, features: FeatureMatrix) -> Floats:
        """Return a fitted estimator's outputs, as `Predictor.outputs` describes them."""
        n_examples = features.shape[0]
        seen_scores = _scores_of_seen_classes(estimator, features)
        if seen_scores.shape != (n_examples, len(estimator.classes_)):
            raise DgflowError("the estimator does not give one score for each of its classes.")
        scores = np.full((n_examples, self.n_outputs), -np.inf)
        scores[:, self.seen_classes(estimator)] = seen_scores
        return scores

    def to_arrays(self) -> Arrays:
        """Return any arrays that a model saves it as."""
        return {}

    def check(self, estimator: Any) -> None:
        """Raise a `ValueError` unless an estimator from a model's file was fitted on it."""
        classes = np.asarray(getattr(estimator, "classes_", []))
        n_known = len(np.intersect1d(classes, np.arange(self.n_outputs)))
        if classes.dtype.kind not in "iu" or classes.shape != (n_known,) or n_known == 0:
            raise ValueError(
                f"its estimator's classes are not different numbers below {self.n_outputs}"
            )


@dataclass(frozen=True)
class RegressorTarget:
    """The target of a regressor, whose methods mean the same as those of `ClassifierTarget`.

    With standardised labels, a setting such as SVR's `epsilon` means the same in any units.
    """

    estimator_type: ClassVar[str] = "regressor"
    example: ClassVar[str] = "Ridge()"
    n_outputs: ClassVar[int] = 1
    scaling: LabelScaling

    def encode(self, labels: Labels) -> Labels:
        return self.scaling.standardise(labels)

    def constant_estimator(self) -> Any:
        from sklearn.dummy import DummyRegressor

        return DummyRegressor()

    def seen_classes(self, estimator: Any) -> Indices:
        return np.arange(1)

    def outputs(self, estimator: Any, features: FeatureMatrix) -> Floats:
        values = np.asarray(estimator.predict(features))
        if values.size != features.shape[0]:
            raise DgflowError("the estimator does not predict one value for each example.")
        if not np.isfinite(values).all():
            raise DgflowError("the estimator predicts a value that is NaN or infinite.")
        return self.scaling.restore(values.reshape(-1, 1))

    def to_arrays(self) -> Arrays:
        return self.scaling.to_arrays()

    def check(self, estimator: Any) -> None:
        from sklearn.utils.validation import check_is_fitted

        # scikit-learn's `NotFittedError` is a `ValueError`.
        check_is_fitted(estimator, msg="its estimator has not been fitted")


EstimatorTarget = ClassifierTarget | RegressorTarget


def fit_target(task: Task, estimator: Any, training_labels: Labels) -> EstimatorTarget:
    """Return the target for an estimator that is about to be fitted on these labels."""
    if not isinstance(task, Regression):
        return ClassifierTarget(task.n_outputs)
    if _needs_original_labels(estimator):
        return RegressorTarget(UNSCALED)
    return RegressorTarget(LabelScaling.fit(training_labels))


def estimator_type(value: object) -> str | None:
    """Return "classifier" or "regressor" for such a scikit-learn estimator, and otherwise None."""
    from sklearn.base import BaseEstimator, is_classifier, is_regressor

    if not isinstance(value, BaseEstimator):
        return None
    if is_classifier(value):
        return ClassifierTarget.estimator_type
    return RegressorTarget.estimator_type if is_regressor(value) else None


def _needs_original_labels(estimator: Any) -> bool:
    """Return whether any part of a regressor transforms the labels itself, or needs them positive.

    Standardised labels would have no logarithm, for example.
    """
    from sklearn.compose import TransformedTargetRegressor
    from sklearn.utils import get_tags

    parameters = list(estimator.get_params().values())
    # Trees with these losses do not declare that they need positive labels.
    if any(isinstance(value, str) and value in ("poisson", "gamma") for value in parameters):
        return True
    parts = [estimator, *parameters]
    return any(
        isinstance(part, TransformedTargetRegressor) or get_tags(part).target_tags.positive_only
        for part in parts
        if estimator_type(part)
    )


def _scores_of_seen_classes(estimator: Any, features: FeatureMatrix) -> Floats:
    if hasattr(estimator, "decision_function"):
        scores = estimator.decision_function(features)
        if scores.ndim == 1:
            return np.column_stack([-scores, scores]) / 2
        # With `decision_function_shape="ovo"`, there is a column for each pair of classes.
        if not _scores_pairs_of_classes(estimator):
            return scores
    if hasattr(estimator, "predict_proba"):
        probabilities = estimator.predict_proba(features)
    else:
        probabilities = estimator.predict(features)[:, None] == estimator.classes_
    return np.log(probabilities + SMOOTHING / len(estimator.classes_))


def _scores_pairs_of_classes(estimator: Any) -> bool:
    return any(
        name.endswith("decision_function_shape") and value == "ovo"
        for name, value in estimator.get_params().items()
    )
