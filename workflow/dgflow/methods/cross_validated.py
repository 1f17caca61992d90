"""What the methods have in common that are selected and calibrated by leaving out domains.

Such a method supplies three small classes: a `Search`, which lists and fits its configurations; a
`FitMethod`, which is the spec of its job; and a `CrossValidatedMethod`, which plans that job.
`fitting.fit_method` does the rest. `constant.py` is the shortest example.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from dgflow.data.columns import Column
from dgflow.data.preprocessing import FeatureMatrix
from dgflow.data.splits import MOST_FORWARD_FOLDS, Indices, Partitioning, Split
from dgflow.evaluation.cross_validation import Fold
from dgflow.evaluation.metrics import Labels
from dgflow.evaluation.tasks import Task
from dgflow.evaluation.temperature import Floats
from dgflow.experiments.plan import RunPlan
from dgflow.experiments.run import Configuration, Run
from dgflow.experiments.unit import RUN_FOLDER, MethodId
from dgflow.jobs.job import Cost, Spec
from dgflow.jobs.runtime import RuntimeConfig
from dgflow.methods.base import Method, Predictor

# With more domains than this, they are left out in folds, both for testing and for validation.
MOST_LEFT_OUT_SINGLY = 10
N_FOLDS = 5


@dataclass(frozen=True)
class Examples:
    """The preprocessed examples of a split's domains, of which each fit uses some rows.

    `columns` describes a table's columns before preprocessing, if some are categories or dates.
    """

    features: FeatureMatrix
    labels: Labels
    task: Task
    columns: Sequence[Column] = ()


class Search(ABC):
    """The configurations that a method tries, and how they are fitted."""

    def __init__(self, examples: Examples) -> None:
        self.examples = examples
        self._on_progress: Callable[[int], object] = lambda n_models: None

    def report_progress_to(self, on_progress: Callable[[int], object]) -> None:
        """Call this function from now on with the number of models that have just been fitted."""
        self._on_progress = on_progress

    def expect_folds(self, folds: Sequence[Fold]) -> None:  # noqa: B027
        """Take note of the folds that will be fitted, in case they can share some work."""

    @abstractmethod
    def configurations(self) -> list[Configuration]:
        """Return the configurations to try. Ties go to the lowest trial and then setting."""

    @abstractmethod
    def fit(self, rows: Indices, configurations: Sequence[Configuration]) -> Iterator[Predictor]:
        """Yield a model for each configuration in turn, fitted on these rows."""

    def fit_and_predict(
        self, fold: Fold, configurations: Sequence[Configuration]
    ) -> Iterator[Floats]:
        """Yield each configuration's outputs for a fold's validation rows."""
        features = self.examples.features[fold.validation]
        for predictor in self.fit(fold.train, configurations):
            self._on_progress(1)
            yield predictor.outputs(features)

    def further_configurations(self, tried: Sequence[Configuration]) -> list[Configuration]:
        """Return any more configurations to try, given the validation values of those so far."""
        return []

    def flags(self, configuration: Configuration) -> list[str]:
        """Return the names of anything that has gone wrong in a configuration's fits."""
        return []

    def complete_run(self, run: Run, tried: Sequence[Configuration]) -> Run:
        """Return the run with anything more that this method records."""
        return run


@dataclass(frozen=True)
class FitMethod(Spec, ABC):
    """The spec of a job that cross-validates a method's configurations, and then fits them."""

    OUTPUTS = (RUN_FOLDER + "/{run_name}.npz",)
    RUN = "dgflow.methods.fitting:fit_method"

    normalise: str
    split: Split
    partitioning: Partitioning
    seed: int

    @property
    def libraries(self) -> tuple[str, ...]:
        return ("scipy.optimize", type(self).__module__)

    @property
    @abstractmethod
    def method(self) -> MethodId:
        """The method that its run belongs to."""

    @abstractmethod
    def search(self, examples: Examples, runtime: RuntimeConfig) -> Search:
        """Return the search to run on these examples."""


class CrossValidatedMethod(Method):
    """A method that has one `FitMethod` job for each split and seed."""

    @abstractmethod
    def job_spec(self, split: Split, seed: int) -> FitMethod:
        """Return the spec of its job for one split and seed."""

    @property
    def run_name(self) -> str:
        """The name of its run's file, without the suffix."""
        return self.kind

    def cost(self) -> Cost:
        """Return the cost of one job. By default it is that of a linear model's search."""
        n_folds = min(len(self.unit.domains), MOST_LEFT_OUT_SINGLY)
        if self.unit.is_forward:
            n_folds = min(n_folds, MOST_FORWARD_FOLDS)
        return self.unit.cost_of_paths(budgeted_paths=2 * n_folds, expected_paths=n_folds)

    def plan_runs(self, split: Split, seed: int) -> list[RunPlan]:
        spec = self.job_spec(split, seed)
        wildcards = {"seed": seed, "run_name": self.run_name}
        return [RunPlan(spec, self.unit.feature_inputs(split), self.cost(), wildcards)]
