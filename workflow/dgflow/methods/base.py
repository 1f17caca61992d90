"""The contract that every kind of method keeps, from planning to `dgflow predict`.

A `Method` plans jobs, each of which writes a `Run`. One function selects a configuration from the
runs, and the method turns that configuration into a `Predictor`, which is saved in the model.
The study `compare` and the code for models know methods only through this contract.

Planning imports every method, so a method imports scikit-learn or torch only inside the functions
that its jobs run.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from enum import IntEnum
from pathlib import Path
from typing import ClassVar, NamedTuple, Protocol, Self

from dgflow.core.names import normalise_name
from dgflow.core.store import Arrays
from dgflow.data.preprocessing import EMBEDDING, FeatureMatrix
from dgflow.data.splits import Indices, Partitioning, Split
from dgflow.evaluation.selection import Choice
from dgflow.evaluation.tasks import Task
from dgflow.evaluation.temperature import Floats
from dgflow.experiments.plan import RunPlan, UnitPlan
from dgflow.experiments.run import Run
from dgflow.experiments.selected import SelectedModel
from dgflow.experiments.unit import MethodId, MethodSpec
from dgflow.jobs.context import JobRequest
from dgflow.jobs.index import Index
from dgflow.jobs.job import Job
from dgflow.methods.feature_source import FeatureSet, frozen_feature_set
from dgflow.methods.settings import MethodExperiment
from dgflow.training.search import Override

MethodPlan = UnitPlan[MethodExperiment]

REFIT = Split(test=())
"""The usual split of a refit, which trains on every domain and keeps its models' weights.

A forward comparison has another, so recognise a refit by `Split.is_refit`.
"""


class Simplicity(IntEnum):
    """The order in which equally good candidates are recommended."""

    CONSTANT = 0
    LINEAR = 10
    TREES = 15
    ERM_HEAD = 20
    OTHER_ON_FROZEN_FEATURES = 30
    FINE_TUNED_ERM = 40
    OTHER_FINE_TUNED = 50
    ENSEMBLE = 60


class Predictor(Protocol):
    """A fitted model that maps preprocessed features to a score for each class."""

    @property
    def n_features(self) -> int:
        """The number of features that it takes."""

    @property
    def seen_classes(self) -> Indices:
        """The classes that it was trained on. Their scores are finite unless they overflow.

        In regression this lists the one output.
        """

    def outputs(self, features: FeatureMatrix) -> Floats:
        """Return scores of shape (examples, classes), with −∞ for a class that it never saw.

        The highest score is its prediction, and a softmax with a temperature gives probabilities.
        In regression it returns the predicted values, of shape (examples, 1).
        """

    def to_arrays(self) -> Arrays:
        """Return the arrays that it is saved as, which must hold no pickle.

        They share a file with those of `Preprocessing`, and with any that start with "backbone".
        """

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        """Restore it from arrays, among which are those of `to_arrays`."""

    @classmethod
    def from_untrusted_arrays(cls, arrays: Arrays, task: Task) -> Self:
        """Restore it from a model's file, which may come from someone else.

        A `ValueError` must be raised unless the arrays have exactly the names, types and shapes
        that `to_arrays` gives for this task. `core/array_checks.py` has such checks.
        """


class PlannedMethod(NamedTuple):
    """A method with its jobs for each split and seed. A refit has only the first seed."""

    method: "Method"
    jobs: dict[tuple[Split, int], list[Job]]


class Method(ABC):
    """One candidate of a comparison, such as `linear` or `CORAL`, on one experiment unit.

    A subclass is a kind of method, and is listed in `registry.py`. An instance exists only while
    planning, so what the export and the report need are class methods.

    Attributes
    ----------
    kind : str
        The name of the kind, which is stored in its runs and models.
    predictor_class : type
        The class that loads its saved models.
    description : str
        What its model is, in words, with the placeholders {method}, {backbone} and {inputs}.
    has_backbone : bool
        Whether it is a candidate on each backbone. If not, it is planned once, in the unit of the
        experiment's first backbone.
    takes_sparse : bool
        Whether it can learn from a SciPy sparse array. If not, it is skipped on `tfidf`.
    unit : UnitPlan
        The experiment, dataset and backbone that it is planned for.
    name : str
        The name that a config and the tables know it by.
    simplicity : int
        Among equally good candidates, the one with the lowest number is recommended.
    rank : int
        Its place in tables among the methods of its kind, which also fixes its colour.
    prefixes : tuple of str
        The prefixes of the entries in the config's `search` and `ablate` that apply to it, least
        specific first. It has none if a config cannot set its hyperparameters.
    overrides : dict
        The entries of `search` that apply to it, keyed by hyperparameter.
    """

    kind: ClassVar[str]
    predictor_class: ClassVar[type[Predictor]]
    description: ClassVar[str]
    has_backbone: ClassVar[bool] = True
    takes_sparse: ClassVar[bool] = True

    unit: MethodPlan
    name: str
    simplicity: int
    rank: int
    prefixes: tuple[str, ...] = ()
    overrides: dict[str, Override]

    def __init__(self, unit: MethodPlan) -> None:
        self.unit = unit
        self.name = self.kind

    @classmethod
    def known_names(cls, unit: MethodPlan) -> list[str]:
        """Return the names of this kind that a config can use, to suggest after a misspelling."""
        return [cls.kind]

    @classmethod
    def find(cls, unit: MethodPlan, name: str) -> Self | None:
        """Return the method of this kind that a name in the config's `methods` means, if any.

        By default a kind has one method, which has the kind's own name. A user's own file of that
        name takes its place.
        """
        own_name = normalise_name(cls.kind)
        is_replaced = own_name in map(normalise_name, unit.user_files)
        return cls(unit) if normalise_name(name) == own_name and not is_replaced else None

    def with_override(self, hyperparameter: str, override: Override) -> Self:
        """Return a copy that searches one hyperparameter differently. It must have `prefixes`."""
        variant = copy.copy(self)
        variant.overrides = self.overrides | {hyperparameter: override}
        return variant

    def build_on(self, earlier: Sequence[PlannedMethod]) -> None:  # noqa: B027
        """Take note of the candidates that are planned before it, whose runs its jobs may read."""

    @abstractmethod
    def plan_runs(self, split: Split, seed: int) -> Sequence[RunPlan]:
        """Return the jobs for one split and seed, each of which writes a `Run`.

        If the split `is_refit`, the runs must hold what `predictor` needs.
        """

    def skip_reason(self) -> str | None:
        """Return why it cannot run on the unit's splits, in words that follow its name, or None."""
        if not self.takes_sparse and self.has_sparse_features:
            return "needs dense features, and those of tfidf are sparse"
        return None

    @property
    def has_sparse_features(self) -> bool:
        """Whether the unit's backbone is `tfidf`, whose features are a SciPy sparse array."""
        names = self.unit.names
        return self.unit.inputs.encoding(names.dataset, names.backbone).library == "tfidf"

    def spec(self) -> MethodSpec:
        """Return what the tables and the export are told about it."""
        return MethodSpec(
            algorithm=self.name,
            batches="",
            rank=self.rank,
            id=MethodId(self.kind, self.name),
            simplicity=self.simplicity,
            skip_reason=self.skip_reason(),
            has_backbone=self.has_backbone,
        )

    @classmethod
    def read_run(cls, path: Path) -> Run:
        """Return the run that one of its jobs wrote."""
        return Run.read(path)

    @classmethod
    def predictor(cls, selected: SelectedModel) -> Predictor:
        """Return the model of a configuration that was selected from a refit."""
        return cls.predictor_class.from_arrays(selected.run.model_arrays(selected.configuration))

    @classmethod
    def feature_sets(cls, selected: SelectedModel, refit: JobRequest) -> list[FeatureSet]:
        """Return the sets of features that the model takes side by side, in their order.

        By default there is one, which is the frozen features of the refit's backbone.
        """
        feature_files = Index.read(refit.inputs["features"][0]).files
        return [frozen_feature_set(refit.names.backbone, feature_files[0])]

    @classmethod
    def description_for(cls, task: Task) -> str:
        """Return the `description` of its model for a task, if that differs between tasks."""
        return cls.description

    @classmethod
    def describe_choice(cls, choice: Choice) -> str:
        """Return a phrase such as "Of 3 trials, trial 1 (C 0.5)", or "" if nothing was chosen."""
        if not choice.hyperparameters:
            return ""
        values = ", ".join(
            f"{name} {value:.3g}" if isinstance(value, float) else f"{name} {value}"
            for name, value in choice.hyperparameters.items()
        )
        trials = "1 trial" if choice.tried == 1 else f"{choice.tried} trials"
        step = "" if choice.step is None else f" at step {choice.step}"
        return f"Of {trials}, trial {choice.trial}{step} ({values})"

    @classmethod
    def describe_parts(cls, choice: Choice) -> str:
        """Return any further sentence on what its model consists of, or ""."""
        return ""

    def partitioning(self, split: Split) -> Partitioning:
        """Return how a job divides each domain. A refit shrinks no domain by `train_fraction`."""
        partitioning = self.unit.partitioning_of_sources(split)
        return replace(partitioning, train_fraction={}) if split.is_refit else partitioning

    @property
    def normalise(self) -> str:
        """The setting `normalise`, where "auto" is kept only for a table.

        Pixels and an image's features share one scale, and never need it. Stored runs with
        "auto" may have left an off-centre table as it was, so such a table's jobs get another key.
        Forward splits have no such runs, and their keys must not depend on later domains.
        """
        normalise = self.unit.experiment.normalise
        if normalise != "auto":
            return normalise
        inputs = self.unit.inputs
        dataset = self.unit.names.dataset
        first_part, *_ = inputs.parts(self.unit.names.backbone)
        if inputs.encoding(dataset, first_part).is_sentence_encoder:
            return EMBEDDING
        survey = inputs.contents(dataset).survey
        if not survey.width:
            return "none"
        return "auto_off_centre" if survey.is_off_centre and not self.unit.is_forward else "auto"
