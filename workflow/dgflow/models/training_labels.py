"""What a model keeps about its training labels, in order to be evaluated on new ones."""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

import numpy as np

from dgflow.data.example import ReadingOptions
from dgflow.evaluation.tasks import task_of

if TYPE_CHECKING:
    from dgflow.data.dataset import Dataset


@dataclass(frozen=True)
class TrainingLabels:
    """The constant answer on the training data, and the settings that its labels were read with.

    Attributes
    ----------
    class_counts : list of int
        The number of training examples of each class. It is empty in regression.
    constants : list of float
        In regression, the median and the mean of the labels.
    rename, ignore_classes, period
        The dataset's settings of these names.
    """

    class_counts: list[int] = field(default_factory=list)
    constants: list[float] = field(default_factory=list)
    rename: dict[str, str] = field(default_factory=dict)
    ignore_classes: list[str] = field(default_factory=list)
    period: str | None = None

    @classmethod
    def of(cls, dataset: "Dataset", reading: ReadingOptions) -> Self:
        """Summarise the labels of the dataset that a model was fitted on."""
        task = task_of(dataset.classes)
        constants = []
        if not dataset.classes:
            constants = np.concatenate(task.constant_outputs(dataset.label)).tolist()
        return cls(
            class_counts=task.class_counts(dataset.label),
            constants=constants,
            rename=reading.rename,
            ignore_classes=reading.ignore_classes,
            period=reading.period,
        )

    def check(self, n_classes: int) -> None:
        """Raise a `ValueError` unless dgflow could have written this for so many classes."""
        counts = self.class_counts
        if len(counts) != n_classes or not all(0 < count < 2**53 for count in counts):
            raise ValueError("its `training_labels.class_counts` must be a count for each class")
        n_constants = 0 if n_classes else 2
        if len(self.constants) != n_constants or not all(map(math.isfinite, self.constants)):
            raise ValueError(f"its `training_labels.constants` must be {n_constants} numbers")
        if self.period not in (None, "year", "quarter", "month"):
            raise ValueError("its `training_labels.period` must be year, quarter or month")
