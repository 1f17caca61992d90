"""A model's answers beside the true labels, in the form that the metrics take."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dgflow.data.parsing.cells import parse_number
from dgflow.data.splits import units_of
from dgflow.evaluation.jackknife import Integers
from dgflow.evaluation.metrics import Labels, Metric
from dgflow.evaluation.score_intervals import score_interval, share_interval
from dgflow.evaluation.temperature import Floats
from dgflow.models.evaluating.findings import finite_or_none
from dgflow.models.evaluating.sample import Sample
from dgflow.models.scorer import Scorer
from dgflow.models.training_labels import TrainingLabels


class Score(NamedTuple):
    """A value with its 95% confidence interval. Any of the three that is undefined is None."""

    value: float | None = None
    low: float | None = None
    high: float | None = None

    def entries(self, name: str) -> dict[str, float | None]:
        """Return it as entries of the result, such as `accuracy` and `accuracy_low`."""
        return {name: self.value, f"{name}_low": self.low, f"{name}_high": self.high}

    def format_interval(self, metric: Metric) -> str:
        """Return the interval as text, such as "71.2 to 83.0%"."""
        if self.low is None or self.high is None:
            return "–"
        low = metric.format_value(self.low, with_unit=False)
        return f"{low} to {metric.format_value(self.high)}"


@dataclass(frozen=True)
class Predictions:
    """The answers on some labelled examples.

    Attributes
    ----------
    classes : list of str
        The model's classes, followed by any others among the labels. Regression has none.
    labels, predicted : arrays of shape (examples,)
        The true and the predicted index into `classes`, or the true and the predicted value.
    outputs : array of shape (examples, outputs)
        The probabilities of the model's own classes, or the predicted values.
    groups : array of str
    is_calibrated : bool
    """

    classes: list[str]
    labels: Labels
    predicted: Labels
    outputs: Floats
    groups: NDArray[np.str_]
    is_calibrated: bool

    @classmethod
    def of(cls, sample: Sample, scorer: Scorer) -> Self:
        """Return a model's answers on a sample that has labels."""
        assert sample.labels is not None
        saved = scorer.saved
        names = sample.labels.tolist()
        groups = sample.groups.astype(str)
        if not saved.classes:
            values = np.array([parse_number(name) for name in names])
            return cls([], values, sample.scores[:, 0], sample.scores, groups, is_calibrated=False)

        classes = saved.classes + sorted(set(names) - set(saved.classes))
        codes = {name: code for code, name in enumerate(classes)}
        labels = np.array([codes[name] for name in names])
        if saved.calibration:
            outputs = scorer.probabilities(sample.scores)
        else:
            outputs = saved.task.to_predictions(sample.scores)
        predicted = scorer.decide(sample.scores)
        return cls(classes, labels, predicted, outputs, groups, saved.calibration is not None)

    def at(self, rows: NDArray[Any]) -> Self:
        """Return the answers on some of the examples, given by a mask or by their positions."""
        return replace(
            self,
            labels=self.labels[rows],
            predicted=self.predicted[rows],
            outputs=self.outputs[rows],
            groups=self.groups[rows],
        )

    @property
    def units(self) -> Integers:
        """A number for each independent unit. Within a lone group, that is each example."""
        units = units_of(self.groups)
        return units if np.ptp(units) else np.arange(len(units))

    @property
    def is_correct(self) -> NDArray[np.bool_]:
        """Whether each example got its true class."""
        return np.asarray(self.predicted == self.labels)

    def score(self, metric: Metric) -> Score:
        """Return a metric with its interval."""
        judged = self._judged_by(metric)
        if not len(judged.labels) or (metric.needs_calibration and not self.is_calibrated):
            return Score()
        outputs = judged._outputs_for(metric)
        value = metric.function(judged.labels, outputs)
        low, high = score_interval(metric, judged.labels, outputs, judged.units)
        return Score(*map(finite_or_none, (value, low, high)))

    def share(self, is_success: NDArray[np.bool_]) -> Score:
        """Return the share of the examples for which something holds, with its interval."""
        return Score(float(is_success.mean()), *share_interval(is_success, self.units))

    def score_of_constant(self, metric: Metric, training: TrainingLabels) -> float | None:
        """Return a metric of the constant that suits it best on the training data."""
        if self.classes:
            answer = np.array(training.class_counts) / sum(training.class_counts)
        else:
            median, mean = training.constants
            answer = np.array([median if metric.name == "mae" else mean])
        outputs = np.tile(answer, (len(self.labels), 1))
        constant = replace(self, outputs=outputs, predicted=outputs.argmax(axis=1))
        judged = constant._judged_by(metric)
        if not len(judged.labels):
            return None
        return finite_or_none(metric.function(judged.labels, judged._outputs_for(metric)))

    def _judged_by(self, metric: Metric) -> Self:
        """Return the answers that a metric can judge. An unknown class has no probability."""
        if not self.classes or metric.judges_labels:
            return self
        return self.at(self.labels < self.outputs.shape[1])

    def _outputs_for(self, metric: Metric) -> Floats:
        """Return the outputs, or for a metric of labels a 1 in the predicted class's column."""
        if not (self.classes and metric.judges_labels):
            return self.outputs
        marks = np.zeros((len(self.labels), len(self.classes)), np.float32)
        marks[np.arange(len(marks)), self.predicted] = 1
        return marks
