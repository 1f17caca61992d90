"""The two tasks, classification and regression, and all that fitting a model must know of them.

A model maps features to *outputs*, of shape (examples, `n_outputs`). Its task turns those into the
*predictions* that runs store and metrics score: a probability for each class, or one value in the
label's units. The loss with which a network is trained needs torch, and is in `dgflow.training`.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from dgflow.evaluation.metrics import METRICS, Labels, Metric, default_metric, metrics_of
from dgflow.evaluation.temperature import Floats, fit_temperature, score_spread, to_probabilities


class Task(ABC):
    """What a model is to predict.

    Attributes
    ----------
    name : {"classification", "regression"}
    n_outputs : int
        The number of values that a model gives for each example.
    stored_type : type
        The precision in which a run keeps predictions.
    """

    name: ClassVar[str]
    stored_type: ClassVar[type[np.floating[Any]]]
    n_outputs: int

    @property
    def metrics(self) -> list[Metric]:
        """All the metrics that suit it."""
        return metrics_of(self.name)

    @property
    def default_metric(self) -> Metric:
        """The metric that selects models unless a config names another."""
        return default_metric(self.name)

    @property
    @abstractmethod
    def loss(self) -> Metric:
        """The smooth metric that training minimises."""

    @abstractmethod
    def constant_outputs(self, labels: Labels) -> list[Floats]:
        """Return the outputs, each of shape (`n_outputs`,), that suit these labels best.

        There are several if the metrics disagree on the best one.
        """

    @abstractmethod
    def fit_temperature(self, outputs: Floats, labels: Labels) -> float:
        """Return the temperature that calibrates a model's outputs for examples that are new."""

    @abstractmethod
    def to_predictions(self, outputs: Floats, temperature: float | None = None) -> Floats:
        """Return the predictions for some outputs. Without a temperature they are uncalibrated."""

    @abstractmethod
    def class_counts(self, labels: Labels) -> list[int]:
        """Return the number of examples of each class."""


@dataclass(frozen=True)
class Classification(Task):
    """Predicts one of `n_outputs` classes. The outputs are scores, and a softmax follows."""

    name = "classification"
    stored_type = np.float32
    n_outputs: int

    @property
    def loss(self) -> Metric:
        return METRICS["log_loss"]

    def constant_outputs(self, labels: Labels) -> list[Floats]:
        shares = np.array(self.class_counts(labels)) / len(labels)
        with np.errstate(divide="ignore"):  # A class that these labels lack scores −∞.
            return [np.log(shares)]

    def fit_temperature(self, outputs: Floats, labels: Labels) -> float:
        return fit_temperature(outputs, labels)

    def to_predictions(self, outputs: Floats, temperature: float | None = None) -> Floats:
        # Any temperature keeps the order of the classes. The scores' spread avoids overflow.
        return to_probabilities(outputs, temperature or score_spread(outputs))

    def class_counts(self, labels: Labels) -> list[int]:
        return np.bincount(labels, minlength=self.n_outputs).tolist()


@dataclass(frozen=True)
class Regression(Task):
    """Predicts a number. The one output is the prediction, so there is nothing to calibrate."""

    name = "regression"
    # Labels such as times are large numbers that differ only in their last digits.
    stored_type = np.float64
    n_outputs: int = 1

    @property
    def loss(self) -> Metric:
        return METRICS["rmse"]

    def constant_outputs(self, labels: Labels) -> list[Floats]:
        """Return the median, which has the lowest MAE, and the mean, which has the lowest RMSE."""
        return [np.median(labels, keepdims=True), np.mean(labels, keepdims=True)]

    def fit_temperature(self, outputs: Floats, labels: Labels) -> float:
        return 1.0

    def to_predictions(self, outputs: Floats, temperature: float | None = None) -> Floats:
        return outputs

    def class_counts(self, labels: Labels) -> list[int]:
        return []


def task_of(classes: Sequence[str]) -> Task:
    """Return the task of a dataset, run or model, which has no classes if it is for regression."""
    return Classification(len(classes)) if classes else Regression()
