"""What a study is handed to plan one experiment unit with."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Generic, TypeVar

from dgflow.data.splits import Partitioning, Split
from dgflow.experiments.settings import DataExperiment, Experiment
from dgflow.experiments.unit import ExperimentUnit, MethodSpec, ReportCode
from dgflow.inputs.plan import InputPlanner
from dgflow.jobs.job import Cost, Inputs, Job, Jobs, Names, Spec

E = TypeVar("E", bound=Experiment, covariant=True)
Domains = tuple[str, ...]


@dataclass
class UnitPlan(Generic[E]):
    """A unit while it is planned. Its study adds the jobs, and fills in the fields below."""

    key: str
    """Where its experiment stands in the config, for messages."""
    experiment: E
    names: Names
    inputs: InputPlanner
    own_algorithms: Mapping[str, Path]
    report_code: ReportCode
    domains: list[str] = field(default_factory=list)
    held_out: list[str] = field(default_factory=list)

    runs: list[Job] = field(default_factory=list)
    methods: list[MethodSpec] = field(default_factory=list)
    reductions: list[str] = field(default_factory=list)
    splits: dict[str, Split] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    """To show when a run starts."""
    reported: list[Job] = field(default_factory=list)
    """The models that the report describes."""
    traits: set[str] = field(default_factory=set)
    """What a table or figure may say that it `needs`."""

    @property
    def jobs(self) -> Jobs:
        return self.inputs.jobs

    def add_run(
        self, spec: Spec, inputs: Inputs, cost: Cost | None = None, **wildcards: Any
    ) -> Job:
        self.runs.append(self.jobs.add(spec, self.names, inputs, cost=cost, **wildcards))
        return self.runs[-1]

    def own(self, by_domain: dict[str, float], without: Domains = ()) -> dict[str, float]:
        """The entries of a setting by domain that concern this dataset."""
        return {d: x for d, x in by_domain.items() if d in self.domains and d not in without}

    def partitioning(self: "UnitPlan[DataExperiment]") -> Partitioning:
        given = self.experiment
        return Partitioning(given.test_fraction, given.stratify, self.own(given.train_fraction))

    def partitioning_of_sources(self: "UnitPlan[DataExperiment]", split: Split) -> Partitioning:
        whole, sources = self.partitioning(), split.sources(self.domains)
        fractions = {name: x for name, x in whole.train_fraction.items() if name in sources}
        return replace(whole, train_fraction=fractions)

    def features_of(self, split: Split) -> Inputs:
        """Of only the domains in the split, so that no other can change or redo a job."""
        whole = self.inputs.features(self.names.dataset, self.names.backbone)
        return {"features": [self.inputs.subset(whole, split.involved(self.domains))]}

    def images_of(self, split: Split) -> Inputs:
        """Likewise, with the weights to fine-tune."""
        whole = self.inputs.manifests(self.names.dataset)
        manifests = self.inputs.subset(whole, split.involved(self.domains))
        return {"manifests": [manifests], "weights": self.inputs.weights(self.names.backbone)}

    def cost_of_paths(self, count: int, expected: float) -> Cost:
        """Of fitting paths of linear models to all examples: at most `count`, or `expected`."""
        contents = self.inputs.contents(self.names.dataset)
        rows, width = contents.examples, self.inputs.width(self.names.dataset, self.names.backbone)
        # Its products with the features, and one eigendecomposition.
        a_path = 2e-8 * rows * width * contents.classes + 1.7e-9 * min(rows, width) ** 3
        return Cost(
            1500 + 16e-6 * rows * (width + 10 * contents.classes) + 64e-6 * min(rows, width) ** 2,
            20 + count * rows * width * contents.classes / 2e8,
            seconds=1 + expected * a_path,
            disk_mb=0.02 + 40e-6 * rows / len(self.domains),
        )

    def reduce(self, what: str, used: int, full: int) -> None:
        """Notes how the unit falls short of the study's full budget."""
        if used < full:
            self.reductions.append(f"{used:,} of {full:,} {what}")

    def describe(self) -> ExperimentUnit:
        # The runs' own headers say which precision they have.
        elsewhere = {"study", "name", "datasets", "backbones", "precision"}
        given = self.experiment.model_dump(exclude=elsewhere)
        facts = self.domains, self.held_out, self.methods, self.reductions
        return ExperimentUnit(
            self.experiment.study, self.names, *facts, given, self.report_code, self.splits
        )
