"""The metrics by which models are selected and compared.

To add a metric, write one function here and decorate it with `register`. Finished runs keep their
models' outputs, so the new metric is computed from those and nothing is trained again.

The built-in metrics equal scikit-learn's, restricted to the classes that a domain has. They are
written out because scikit-learn's input checks take longer than training when domains are many.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dgflow.evaluation.temperature import rescale_probabilities

Labels = NDArray[Any]
"""Each example's class as an integer, or in regression its true value as a float."""
Probabilities = NDArray[np.floating[Any]]
"""An array of shape (examples, classes). A network that has diverged gives rows of NaN.

In regression its place is taken by the predicted values, of shape (examples, 1).
"""
MetricFunction = Callable[[Labels, Probabilities], float]
MetricValues = dict[str, float | None]
"""The value of each metric by name, or None where the metric is undefined."""

SMALLEST_PROBABILITY = 1e-15
NEARLY_CERTAIN = 0.999
SIGNIFICANT_DIGITS = 4
"""An error in the label's units is shown to this many digits of the label's spread."""

DEFAULT_METRICS = {"classification": "accuracy", "regression": "mae"}


class Outputs(NamedTuple):
    """A model's probabilities for some examples, with each example's label and group."""

    labels: Labels
    probabilities: Probabilities
    groups: Labels

    def at(self, rows: NDArray[Any]) -> "Outputs":
        """Return the outputs of some of the examples, given by a mask or by their positions."""
        return Outputs(self.labels[rows], self.probabilities[rows], self.groups[rows])

    def with_temperature(self, temperature: float) -> "Outputs":
        """Return the outputs with a further temperature applied to their probabilities."""
        if temperature == 1:
            return self
        return self._replace(probabilities=rescale_probabilities(self.probabilities, temperature))


@dataclass(frozen=True)
class Metric:
    """A measure of how well a model's probabilities match the labels of one domain.

    Attributes
    ----------
    name : str
        The name by which a config asks for it, which is also its column in tables.
    function : callable
        Takes labels and probabilities, and returns a number, or NaN where it is undefined.
    title : str
        The words for it in a sentence, such as "balanced accuracy".
    greater_is_better : bool
        False for a loss.
    is_fraction : bool
        Whether its values lie between 0 and 1, and so are shown as percentages.
    needs_calibration : bool
        Whether it judges the size of the probabilities and not only their order. It is then
        given calibrated probabilities, like those of an exported model.
    judges_labels : bool
        Whether it looks only at which class is predicted. It is then given outputs whose greatest
        value marks the class that the model's decision rule predicts.
    class_balance : float
        How far the decision rule should make up for unequal classes, from 0 (not at all) to 1
        (every class counts equally). See `evaluation.decision`.
    task : {"classification", "regression"}
        The task that it suits.
    is_in_label_units : bool
        Whether its values have the label's units, as an absolute error has.
    scale : float
        The size of difference that counts as 100 points. `scaled_to` sets it for a metric in the
        label's units.
    """

    name: str
    function: MetricFunction
    title: str
    greater_is_better: bool = True
    is_fraction: bool = True
    needs_calibration: bool = False
    judges_labels: bool = True
    class_balance: float = 0
    task: str = "classification"
    is_in_label_units: bool = False
    scale: float = 1.0

    def scaled_to(self, labels: Labels) -> "Metric":
        """Return the metric with a `scale` that suits a dataset's labels.

        For a metric in the label's units, that is the error of the best constant. A margin of one
        point is then 1% of that error, whether the labels are prices or proportions.
        """
        if not self.is_in_label_units:
            return self
        constants = [np.full((len(labels), 1), average(labels)) for average in (np.median, np.mean)]
        error = min(self.function(labels, constant) for constant in constants)
        return replace(self, scale=error or 1.0)

    def from_points(self, points: float) -> float:
        """Return a difference in points, such as the config's margin, in the metric's own units."""
        return points / 100 * self.scale

    @property
    def adjusts_models(self) -> bool:
        """Whether models may need a repair or offsets. Accuracy takes them as they were trained."""
        if self.task == "regression":
            return False
        return self.class_balance > 0 or not self.judges_labels

    @property
    def sign(self) -> int:
        """The factor that turns its values into scores for which greater is better."""
        return 1 if self.greater_is_better else -1

    @property
    def display_factor(self) -> int:
        """The factor by which its values are multiplied in tables and figures."""
        return 100 if self.is_fraction else 1

    @property
    def decimals(self) -> int:
        """The number of decimal places with which its values are shown."""
        if self.is_in_label_units:
            leading_digit = math.floor(math.log10(self.scale))
            return max(0, SIGNIFICANT_DIGITS - 1 - leading_digit)
        return 1 if self.is_fraction else 3

    @property
    def heading(self) -> str:
        """The title with a capital letter, which can start a sentence or head a column."""
        return self.title[0].upper() + self.title[1:]

    def format_value(self, value: float, *, with_unit: bool = True) -> str:
        """Return a value as it is written in a sentence, such as "85.2%" or "0.413"."""
        number = f"{self.display_factor * value:,.{self.decimals}f}"
        return f"{number}%" if self.is_fraction and with_unit else number

    def format_difference(self, difference: float) -> str:
        """Return a difference as it is written in a sentence, such as "1.5 points" or "0.02"."""
        number = f"{self.display_factor * difference:,.{self.decimals + 1}f}"
        number = number.rstrip("0").removesuffix(".")
        if not self.is_fraction:
            return number
        return "1 point" if number == "1" else f"{number} points"


METRICS: dict[str, Metric] = {}


def register(title: str, **properties: Any) -> Callable[[MetricFunction], MetricFunction]:
    """Return a decorator that adds a function to `METRICS`, under the function's own name.

    Parameters
    ----------
    title : str
        The words for the metric in a sentence.
    **properties
        Any further attributes of `Metric`, such as `greater_is_better` or `class_balance`.

    Examples
    --------
    >>> @register("error rate", greater_is_better=False)
    ... def error_rate(labels, probabilities):
    ...     return np.mean(predicted_classes(probabilities) != labels)
    """

    def decorate(function: MetricFunction) -> MetricFunction:
        METRICS[function.__name__] = Metric(function.__name__, function, title, **properties)
        return function

    return decorate


@register("accuracy")
def accuracy(labels: Labels, probabilities: Probabilities) -> float:
    """Return the share of examples that are classified correctly."""
    return float(np.mean(predicted_classes(probabilities) == labels))


@register("balanced accuracy", class_balance=1)
def balanced_accuracy(labels: Labels, probabilities: Probabilities) -> float:
    """Return the mean of the classes' recalls."""
    counts = _count_by_class(labels, probabilities)
    return float(np.mean(counts.correct / counts.actual))


@register("macro-F1", class_balance=0.5)
def macro_f1(labels: Labels, probabilities: Probabilities) -> float:
    """Return the mean of the classes' F1 scores."""
    counts = _count_by_class(labels, probabilities)
    return float(np.mean(2 * counts.correct / (counts.actual + counts.predicted)))


@register("worst-class accuracy", class_balance=1)
def worst_class(labels: Labels, probabilities: Probabilities) -> float:
    """Return the lowest of the classes' recalls."""
    counts = _count_by_class(labels, probabilities)
    return float(np.min(counts.correct / counts.actual))


@register("AUROC", judges_labels=False)
def auroc(labels: Labels, probabilities: Probabilities) -> float:
    """Return the mean area under the ROC curve of each class against the rest."""
    classes, class_sizes = np.unique(labels, return_counts=True)
    if len(classes) < 2:
        return math.nan
    scores_by_class = _ranking_scores(probabilities, classes)
    areas = []
    for label, n_members, scores in zip(classes, class_sizes, scores_by_class, strict=True):
        # The area is the chance that a member of the class outranks another example.
        member_scores = scores[labels == label]
        scores.sort()
        below = scores.searchsorted(member_scores, "left")
        below_or_tied = scores.searchsorted(member_scores, "right")
        # Those counts include the other members, against which a member wins half of the time.
        wins = ((below + below_or_tied).sum() - n_members**2) / 2
        areas.append(wins / n_members / (len(labels) - n_members))
    return fmean(areas)


@register(
    "log loss",
    greater_is_better=False,
    is_fraction=False,
    needs_calibration=True,
    judges_labels=False,
)
def log_loss(labels: Labels, probabilities: Probabilities) -> float:
    """Return the mean of −ln p, where p is the probability given to an example's true class."""
    true_class = probabilities[np.arange(len(labels)), labels].astype(np.float64)
    # Unlike `maximum`, `fmax` also replaces the NaN of a network that has diverged.
    return -float(np.log(np.fmax(true_class, SMALLEST_PROBABILITY)).mean())


@register(
    "MAE", task="regression", greater_is_better=False, is_fraction=False, is_in_label_units=True
)
def mae(labels: Labels, predictions: Probabilities) -> float:
    """Return the mean absolute error."""
    return float(np.mean(np.abs(predictions[:, 0] - labels)))


@register(
    "RMSE", task="regression", greater_is_better=False, is_fraction=False, is_in_label_units=True
)
def rmse(labels: Labels, predictions: Probabilities) -> float:
    """Return the root of the mean squared error."""
    errors = predictions[:, 0] - labels
    return math.sqrt(errors @ errors / len(errors))


@register("R²", task="regression", is_fraction=False)
def r2(labels: Labels, predictions: Probabilities) -> float:
    """Return the share of these labels' variance that is explained, or NaN if they are all equal.

    It is negative where the predictions are worse than these labels' own mean.
    """
    if np.ptp(labels) == 0:
        return math.nan
    errors = predictions[:, 0] - labels
    deviations = labels - labels.mean()
    return float(1 - (errors @ errors) / (deviations @ deviations))


def metrics_of(task: str) -> list[Metric]:
    """Return the metrics that suit a task, given by its name."""
    return [metric for metric in METRICS.values() if metric.task == task]


def default_metric(task: str) -> Metric:
    """Return the metric that a task, given by its name, uses unless a config names another."""
    return METRICS[DEFAULT_METRICS[task]]


def predicted_classes(probabilities: Probabilities) -> NDArray[np.intp]:
    """Return each example's likeliest class, or −1 where a network has diverged."""
    likeliest = probabilities.argmax(axis=1)
    # `argmax` points at a NaN if the row has one.
    has_diverged = np.isnan(probabilities[np.arange(len(likeliest)), likeliest])
    return np.where(has_diverged, -1, likeliest)


def score_by_group(
    labels: Labels,
    probabilities: Probabilities,
    groups: NDArray[Any],
    metrics: Iterable[Metric] | None = None,
    temperature: float = 1.0,
) -> list[MetricValues]:
    """Compute metrics separately on each group of examples, such as each domain.

    Parameters
    ----------
    labels : array of shape (examples,)
    probabilities : array of shape (examples, classes)
    groups : array of shape (examples,)
    metrics : iterable of Metric, optional
        By default, all that suit the labels: those of regression if they are floats.
    temperature : float
        The temperature that calibrates the probabilities, for the metrics that need that.

    Returns
    -------
    list of dict
        The values of the metrics for each group, in the groups' sorted order.
    """
    if not len(labels):
        return []
    if metrics is None:
        metrics = metrics_of("regression" if labels.dtype.kind == "f" else "classification")
    metrics = list(metrics)
    calibrated = probabilities
    if temperature != 1 and any(metric.needs_calibration for metric in metrics):
        calibrated = rescale_probabilities(probabilities, temperature)

    values_by_group = []
    for rows in _rows_by_group(groups):
        values: MetricValues = {}
        group_probabilities = probabilities[rows]
        for metric in metrics:
            outputs = calibrated[rows] if metric.needs_calibration else group_probabilities
            value = float(metric.function(labels[rows], outputs))
            values[metric.name] = None if math.isnan(value) else value
        values_by_group.append(values)
    return values_by_group


def score_by_domain(
    labels: Labels,
    probabilities: Probabilities,
    domains: NDArray[Any],
    domain_names: Sequence[str],
    metrics: Iterable[Metric] | None = None,
    temperature: float = 1.0,
) -> dict[str, MetricValues]:
    """Return the values of `score_by_group` for each domain that occurs, keyed by its name.

    `domains` holds each example's index in `domain_names`.
    """
    names = [domain_names[index] for index in np.unique(domains)]
    values = score_by_group(labels, probabilities, domains, metrics, temperature)
    return dict(zip(names, values, strict=True))


def mean_over_groups(values_by_group: Sequence[MetricValues]) -> MetricValues:
    """Return each metric's mean over the groups in which it is defined."""
    means: MetricValues = {}
    for name in values_by_group[0]:
        values = [group[name] for group in values_by_group]
        defined = [value for value in values if value is not None]
        means[name] = fmean(defined) if defined else None
    return means


def _rows_by_group(groups: NDArray[Any]) -> Sequence[slice | NDArray[np.intp]]:
    """Return the rows of each group, in the groups' sorted order."""
    # Most folds have one group, and sorting and copying it would take longer than scoring it.
    if (groups == groups[0]).all():
        return [slice(None)]
    order = np.argsort(groups, kind="stable")
    _, group_starts = np.unique(groups[order], return_index=True)
    return np.split(order, group_starts[1:])


def _ranking_scores(probabilities: Probabilities, classes: Labels) -> NDArray[np.float64]:
    """Return for each of these classes a row of numbers that orders the examples by probability.

    Probabilities near 1 round to the same number. The other classes' probabilities are then tiny
    but still precise, so such examples are ordered by those.
    """
    scores = np.ascontiguousarray(probabilities.T[classes], dtype=np.float64)
    scores[np.isnan(scores)] = 0
    rows, examples = np.divmod(np.flatnonzero(scores > NEARLY_CERTAIN), len(probabilities))
    other_classes = probabilities[examples]
    other_classes[np.arange(len(examples)), classes[rows]] = 0
    remainder = other_classes.sum(axis=1, dtype=np.float64)
    scores[rows, examples] = 1 - np.log(remainder + np.finfo(np.float64).tiny)
    return scores


class _ClassCounts(NamedTuple):
    """The numbers of examples that are of each class, are predicted as it, or are both."""

    actual: NDArray[np.intp]
    predicted: NDArray[np.intp]
    correct: NDArray[np.intp]


def _count_by_class(labels: Labels, probabilities: Probabilities) -> _ClassCounts:
    """Count examples for each class that occurs among the labels."""
    n_classes = probabilities.shape[1]
    y_pred = predicted_classes(probabilities)
    actual = np.bincount(labels, minlength=n_classes)
    predicted = np.bincount(y_pred[y_pred >= 0], minlength=n_classes)
    correct = np.bincount(y_pred[y_pred == labels], minlength=n_classes)
    occurs = actual > 0
    return _ClassCounts(actual[occurs], predicted[occurs], correct[occurs])
