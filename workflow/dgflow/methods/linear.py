"""The method `linear`: a linear SVC or ridge regression, whose C is chosen by cross-validation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dgflow.data.splits import Indices, Split
from dgflow.evaluation.cross_validation import SAMPLE_SIZE, Fold
from dgflow.evaluation.metrics import METRICS, Metric, MetricValues
from dgflow.evaluation.selection import Choice
from dgflow.evaluation.tasks import Regression, Task
from dgflow.evaluation.temperature import Floats
from dgflow.experiments.run import Configuration, Run
from dgflow.experiments.unit import MethodId
from dgflow.jobs.job import Cost
from dgflow.jobs.runtime import RuntimeConfig
from dgflow.methods.base import Simplicity
from dgflow.methods.cross_validated import CrossValidatedMethod, Examples, FitMethod, Search
from dgflow.methods.dense import DensePredictor
from dgflow.methods.settings import MethodSettings
from dgflow.ridge.path import RidgeFitter
from dgflow.svc.path import Svc
from dgflow.svc.search import PathFitter, values_beyond_grid
from dgflow.svc.solver import OnProgress

Fitter = PathFitter | RidgeFitter

LARGEST_EXPONENT = 30
LOG2_C_FOR_TFIDF = tuple(range(4, 19))
"""This replaces the default grid on tfidf, whose small features need a large C."""
WIDENING_METRICS = {
    "classification": ("accuracy", "balanced_accuracy", "macro_f1", "worst_class", "auroc"),
    "regression": ("mae", "rmse", "r2"),
}
"""The grid is widened for these. They are listed here, so that adding a metric changes no fit."""

# The constants below serve only to estimate a job's cost.
# With many classes and few examples of each in a domain, some class is always missed. The
# worst-class accuracy is then 0 at every C, so the grid is widened fully and the fits are slower.
MANY_CLASSES = 50
FEW_EXAMPLES_PER_CLASS = 10
WIDENING_SLOWDOWN = 4
# This is the time to score and calibrate one C's output for one example and class.
SECONDS_PER_OUTPUT = 1.5e-7
# A run keeps about this many values of C, with up to this many megabytes for each output.
TYPICAL_KEPT = 4
MB_PER_OUTPUT = 5e-6


@dataclass(frozen=True, kw_only=True)
class LinearRun(Run):
    """A linear model's run, which also has the validation curve over the whole grid.

    Attributes
    ----------
    log2_c : list of int
        The grid, as it was widened.
    validations : list of dict
        The validation values at each C.
    unconverged : list of int
        The values of log₂ C at which the solver did not converge.
    """

    log2_c: list[int]
    validations: list[MetricValues]
    unconverged: list[int]


def make_fitter(examples: Examples, svc: Svc) -> Fitter:
    """Return the fitter of the linear model that suits the examples' task."""
    if isinstance(examples.task, Regression):
        return RidgeFitter(examples.features, examples.labels)
    return PathFitter(examples.features, examples.labels, svc)


class LinearSearch(Search):
    """Has a configuration for each value of log₂ C, and fits them all along one path.

    Parameters
    ----------
    examples : Examples
    log2_c : sequence of int
        The grid to start from.
    svc : Svc
        The loss and the solver, if the task is classification.
    can_widen : bool
        Whether to add values while the best one is at an end of the grid.
    """

    def __init__(
        self, examples: Examples, log2_c: Sequence[int], svc: Svc, can_widen: bool
    ) -> None:
        super().__init__(examples)
        self.log2_c = log2_c
        self.can_widen = can_widen
        self.fitter = make_fitter(examples, svc)

    def report_progress_to(self, on_progress: OnProgress) -> None:
        """Have the solver count its models, since they all arrive at the end of a path."""
        self.fitter.on_progress = on_progress

    def expect_folds(self, folds: Sequence[Fold]) -> None:
        self.fitter.expect_folds(folds)

    def configurations(self) -> list[Configuration]:
        return _configurations_at(self.log2_c)

    def fit(
        self, rows: Indices, configurations: Sequence[Configuration]
    ) -> Iterator[DensePredictor]:
        path = self.fitter.fit(rows, _values_of_c(configurations))
        for coef, intercept in zip(path.coef, path.intercept, strict=True):
            # Only a refit comes here, and it has seen every class.
            yield DensePredictor(np.atleast_2d(coef), np.atleast_1d(intercept))

    def fit_and_predict(
        self, fold: Fold, configurations: Sequence[Configuration]
    ) -> Iterator[Floats]:
        return self.fitter.fit_and_predict(fold, _values_of_c(configurations))

    def further_configurations(self, tried: Sequence[Configuration]) -> list[Configuration]:
        if not self.can_widen:
            return []
        wanted = set()
        for name in WIDENING_METRICS[self.examples.task.name]:
            wanted.update(_values_wanted_by(METRICS[name], tried))
        return _configurations_at(sorted(c for c in wanted if abs(c) <= LARGEST_EXPONENT))

    def flags(self, configuration: Configuration) -> list[str]:
        return ["not_converged"] if 2.0**configuration.setting in self.fitter.unconverged else []

    def complete_run(self, run: Run, tried: Sequence[Configuration]) -> LinearRun:
        at_edge = [metric.name for metric in run.task.metrics if _values_wanted_by(metric, tried)]
        run = replace(run, setting_name="log2_c", at_edge=at_edge)
        return LinearRun(
            **vars(run),
            log2_c=[configuration.setting for configuration in tried],
            validations=[configuration.validation for configuration in tried],
            unconverged=[c.setting for c in tried if self.flags(c)],
        )


@dataclass(frozen=True)
class FitLinear(FitMethod):
    """Chooses C on a split's source domains, starting from the grid `log2_c`."""

    KIND = "linear_candidate"
    REVISION = 2

    log2_c: tuple[int, ...]

    @property
    def method(self) -> MethodId:
        return MethodId(Linear.kind, Linear.kind)

    def search(self, examples: Examples, runtime: RuntimeConfig) -> Search:
        return LinearSearch(examples, self.log2_c, Svc(), can_widen=True)


class RefitLinear(FitLinear):
    """Chooses C on every domain. Stored refits have this `KIND` in their keys, so it must stay."""

    KIND = "linear_candidate_refit"
    REVISION = 1


class Linear(CrossValidatedMethod):
    """The linear SVC of the paper on model complexity, or ridge regression for a numeric label."""

    kind = "linear"
    predictor_class = DensePredictor
    description = "a linear SVC on {inputs}"
    simplicity = Simplicity.LINEAR
    rank = -1

    @property
    def run_name(self) -> str:
        # The study `linear` writes linear.npz.
        return "ridge" if isinstance(self.unit.task, Regression) else "svc"

    def cost(self) -> Cost:
        """Return the cost of the fits and of their outputs, which matter with many classes."""
        fits = super().cost()
        contents = self.unit.inputs.contents(self.unit.names.dataset)
        examples_per_domain = contents.examples / len(self.unit.domains)
        log2_c = self.unit.experiment.log2_c

        n_values = len(log2_c)
        fit_seconds = fits.seconds
        has_few_examples = examples_per_domain < FEW_EXAMPLES_PER_CLASS * contents.classes
        if contents.classes >= MANY_CLASSES and has_few_examples:
            n_values += max(0, LARGEST_EXPONENT - max(log2_c))
            fit_seconds *= WIDENING_SLOWDOWN

        n_scored = n_values * contents.examples * contents.classes
        n_stored_examples = examples_per_domain + min(contents.examples, SAMPLE_SIZE)
        n_stored = TYPICAL_KEPT * n_stored_examples * contents.classes
        return replace(
            fits,
            seconds=fit_seconds + SECONDS_PER_OUTPUT * n_scored,
            disk_mb=fits.disk_mb + MB_PER_OUTPUT * n_stored,
        )

    def job_spec(self, split: Split, seed: int) -> FitMethod:
        spec_class = RefitLinear if split.is_refit else FitLinear
        log2_c = tuple(self.unit.experiment.log2_c)
        if self.has_sparse_features and list(log2_c) == MethodSettings().log2_c:
            log2_c = LOG2_C_FOR_TFIDF
        return spec_class(self.normalise, split, self.partitioning(split), seed, log2_c)

    @classmethod
    def description_for(cls, task: Task) -> str:
        return "ridge regression on {inputs}" if isinstance(task, Regression) else cls.description

    @classmethod
    def describe_choice(cls, choice: Choice) -> str:
        values = "1 value" if choice.tried == 1 else f"{choice.tried} values"
        return f"Of {values}, log₂ C = {choice.hyperparameters['log2_c']}"


def _configurations_at(log2_c: Sequence[int]) -> list[Configuration]:
    return [Configuration(trial=0, setting=c, hyperparameters={"log2_c": c}) for c in log2_c]


def _values_of_c(configurations: Sequence[Configuration]) -> Floats:
    return 2.0 ** np.array([configuration.setting for configuration in configurations])


def _values_wanted_by(metric: Metric, tried: Sequence[Configuration]) -> list[int]:
    """Return the values of log₂ C beyond the grid at which this metric might be better still."""
    curve = [configuration.validation[metric.name] for configuration in tried]
    if None in curve:
        return []
    grid = [configuration.setting for configuration in tried]
    scores = metric.sign * np.array(curve)
    if metric.is_in_label_units:
        # This is the share of the error at the smallest C, nearly a constant's, that each C saves.
        scores = 1 + scores / (curve[0] or 1)
    return values_beyond_grid(grid, scores)
