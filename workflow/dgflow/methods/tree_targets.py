"""What trees learn to predict: classes, or a label that has been standardised.

A target holds all that differs between classification and regression for `boosting` and `forest`.
"""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from dgflow.core.array_checks import require_finite
from dgflow.core.store import Arrays
from dgflow.data import label_scaling
from dgflow.data.label_scaling import LabelScaling
from dgflow.data.splits import Indices
from dgflow.evaluation.metrics import Labels
from dgflow.evaluation.tasks import Regression, Task
from dgflow.evaluation.temperature import Floats

SMALLEST_PROBABILITY = 1e-3
"""A class that no tree votes for gets this much, since no temperature could calibrate a zero."""


@dataclass(frozen=True)
class ClassTarget:
    """The target of classification. Trees are grown only for the classes that were seen.

    Attributes
    ----------
    class_shares : array of shape (classes,)
        The share of the training rows that each class had.
    """

    class_shares: Floats

    @classmethod
    def from_untrusted_arrays(cls, arrays: Arrays, n_classes: int) -> Self:
        """Restore it from a model's arrays, or raise a `ValueError` if its own is damaged."""
        shares = require_finite(arrays, "class_shares", (n_classes,))
        if shares.min() < 0 or not np.isclose(shares.sum(), 1):
            raise ValueError("its array 'class_shares' holds no shares that sum to 1")
        return cls(shares)

    def to_arrays(self) -> Arrays:
        """Return the array that a model saves it as."""
        return {"class_shares": self.class_shares}

    @property
    def seen_classes(self) -> Indices:
        """The classes that the training rows had."""
        return np.flatnonzero(self.class_shares)

    @property
    def trees_per_round(self) -> int:
        """One for each seen class. With two classes there is one tree, which is for the second."""
        n_seen = len(self.seen_classes)
        return n_seen if n_seen > 2 else 1

    def encode(self, labels: Labels) -> Labels:
        """Return each training row's class, numbered among the seen classes."""
        return np.searchsorted(self.seen_classes, labels)

    @property
    def boosting_objective(self) -> dict[str, Any]:
        """LightGBM's parameters for the loss that boosting lowers."""
        objective = "multiclass" if self.trees_per_round > 1 else "binary"
        return {"objective": objective, "num_class": self.trees_per_round}

    def chance_improvement(self, loss: float, n_rows: int) -> float:
        """Return the fall in log loss that raises the log likelihood of all the rows by 1."""
        return 1 / n_rows

    def boosting_outputs(self, sums: Floats) -> Floats:
        """Return each class's score, given the boosted trees' sums, which are logits."""
        if sums.shape[1] == 1:
            sums = np.hstack([-sums, sums]) / 2
        return self._scores_of_all_classes(sums)

    def forest_labels(self, encoded: Labels) -> list[Floats]:
        """Return what each forest learns, which is a class's indicator minus that class's share.

        LightGBM's own forests for classification average approximate logits, which misplace the
        boundary between unequal classes. The mean of indicators is a probability.
        """
        classes = range(self.trees_per_round) if self.trees_per_round > 1 else [1]
        indicators = [encoded == label for label in classes]
        return [indicator - indicator.mean() for indicator in indicators]

    def forest_feature_share(self, n_features: int) -> float:
        """Return 1/√n, so that each split of a forest chooses among √n of the n features."""
        return 1 / math.sqrt(n_features)

    def forest_outputs(self, means: Floats) -> Floats:
        """Return each class's score, given the mean of each forest's trees."""
        if means.shape[1] == 1:
            means = np.hstack([-means, means])
        probabilities = self.class_shares[self.seen_classes] + means
        scores = np.log(np.maximum(probabilities, 0) + SMALLEST_PROBABILITY)
        return self._scores_of_all_classes(scores)

    def _scores_of_all_classes(self, seen_scores: Floats) -> Floats:
        """Return the scores with −∞ for each unseen class. A class that is alone scores 0."""
        scores = np.full((len(seen_scores), len(self.class_shares)), -np.inf)
        scores[:, self.seen_classes] = seen_scores if len(self.seen_classes) > 1 else 0
        return scores


@dataclass(frozen=True)
class AmountTarget:
    """The target of regression, whose methods mean the same as those of `ClassTarget`.

    LightGBM keeps labels in float32 and has fixed tolerances, so it is given standardised labels.
    """

    scaling: LabelScaling

    def to_arrays(self) -> Arrays:
        return self.scaling.to_arrays()

    @property
    def seen_classes(self) -> Indices:
        return np.arange(1)

    @property
    def trees_per_round(self) -> int:
        return 1

    def encode(self, labels: Labels) -> Labels:
        return self.scaling.standardise(labels)

    @property
    def boosting_objective(self) -> dict[str, Any]:
        return {"objective": "regression"}

    def chance_improvement(self, loss: float, n_rows: int) -> float:
        """Return the fall in RMSE that raises the Gaussian log likelihood of all the rows by 1."""
        return loss / n_rows

    def boosting_outputs(self, sums: Floats) -> Floats:
        return self.scaling.restore(sums)

    def forest_labels(self, encoded: Labels) -> list[Floats]:
        return [encoded]

    def forest_feature_share(self, n_features: int) -> float:
        """Return 1, since a split chooses among all the features, as in scikit-learn's forests."""
        return 1

    def forest_outputs(self, means: Floats) -> Floats:
        return self.scaling.restore(means)


TreeTarget = ClassTarget | AmountTarget


def fit_target(task: Task, training_labels: Labels) -> TreeTarget:
    """Return the target of trees that are grown on rows with these labels."""
    if isinstance(task, Regression):
        return AmountTarget(LabelScaling.fit(training_labels))
    return ClassTarget(np.array(task.class_counts(training_labels)) / len(training_labels))


def target_from_arrays(arrays: Arrays) -> TreeTarget:
    """Return the target that is saved among a model's arrays."""
    if label_scaling.ARRAY_NAME in arrays:
        return AmountTarget(LabelScaling.from_arrays(arrays))
    return ClassTarget(arrays["class_shares"])


def target_from_untrusted_arrays(arrays: Arrays, task: Task) -> TreeTarget:
    """Return the saved target, or raise a `ValueError` unless it is sound and suits the task."""
    if isinstance(task, Regression):
        return AmountTarget(LabelScaling.from_arrays(arrays))
    return ClassTarget.from_untrusted_arrays(arrays, task.n_outputs)
