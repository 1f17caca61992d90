"""What studies and methods are given to plan one experiment unit with."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Generic, TypeVar

from dgflow.core.errors import config_error
from dgflow.data.small_domains import find_small_domains
from dgflow.data.splits import Partitioning, Split
from dgflow.evaluation.tasks import Classification, Regression, Task
from dgflow.experiments.settings import DataExperiment, Experiment
from dgflow.experiments.unit import AblationSpec, ExperimentUnit, MethodSpec, ReportCode
from dgflow.inputs.plan import InputPlanner
from dgflow.jobs.job import Cost, Inputs, Job, Jobs, Names, Spec

ExperimentT = TypeVar("ExperimentT", bound=Experiment, covariant=True)

UNSTORED_DEFAULTS = {"tune": "all", "recommend": "simplest", "demonstration": False}
"""A unit's settings are part of its models' keys. Leaving these out keeps stored models fresh."""
OVERHEAD_IN_FEATURES = 15
"""The solver's other work on an example and a class costs as much as this many more features."""


@dataclass(frozen=True)
class RunPlan:
    """A job that writes a run, before it has been added to the plan.

    Attributes
    ----------
    spec : Spec
    inputs : mapping
    cost : Cost
    wildcards : dict
        The values that fill in its output's path, besides the unit's names.
    precision : str
        The precision that it must be computed in, or "auto".
    on_demand : mapping
        Other refits that a refit runs itself.
    """

    spec: Spec
    inputs: Inputs
    cost: Cost
    wildcards: dict[str, Any]
    precision: str = "auto"
    on_demand: Inputs = field(default_factory=dict)


@dataclass
class UnitPlan(Generic[ExperimentT]):
    """An experiment unit while it is being planned.

    The pipeline fills in the attributes down to `held_out`. The unit's study then adds its jobs,
    and fills in the others.

    Attributes
    ----------
    config_path : str
        Where the experiment stands in the config, such as "experiments[0]", for error messages.
    experiment : Experiment
        The experiment's settings.
    names : Names
    inputs : InputPlanner
        Plans the downloads, manifests and features that the unit's jobs read.
    user_files : mapping
        The file of each entry under the config's `algorithms`, by name.
    report_code : ReportCode
    domains, held_out : list of str
        The domains that the unit uses, and those that are tested on. Domains that are too small to
        test on are in neither, unless the experiment names them or the study adds them. With
        forward splits, both are in the order of time.
    runs : list of Job
        The jobs whose results the unit's tables are made from.
    runs_by_method : dict
        The same jobs by the name of their method, in a study that exports each method's model.
    methods, reductions, splits, train_only, ablations, notes
        These are as in `ExperimentUnit`.
    warnings : list of str
        Messages to show when a run starts.
    reported_models : list of Job
        The jobs that export the models which the report describes.
    traits : set of str
        What the unit has to show, such as "networks". A `ReportItem` may need one of them.
    """

    config_path: str
    experiment: ExperimentT
    names: Names
    inputs: InputPlanner
    user_files: Mapping[str, Path]
    report_code: ReportCode
    domains: list[str] = field(default_factory=list)
    held_out: list[str] = field(default_factory=list)

    runs: list[Job] = field(default_factory=list)
    runs_by_method: dict[str, list[Job]] = field(default_factory=dict)
    methods: list[MethodSpec] = field(default_factory=list)
    reductions: list[str] = field(default_factory=list)
    splits: dict[str, Split] = field(default_factory=dict)
    train_only: list[str] = field(default_factory=list)
    ablations: list[AblationSpec] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    reported_models: list[Job] = field(default_factory=list)
    traits: set[str] = field(default_factory=set)

    @property
    def jobs(self) -> Jobs:
        """All jobs of the whole plan."""
        return self.inputs.jobs

    @property
    def is_forward(self) -> bool:
        """Whether its splits train on earlier domains and test on later ones."""
        return any(split.forward for split in self.splits.values())

    @property
    def task(self) -> Task:
        """What the models of the unit's dataset predict."""
        contents = self.inputs.contents(self.names.dataset)
        if contents.survey.task == Regression.name:
            return Regression()
        return Classification(contents.classes)

    def add_run(
        self, spec: Spec, inputs: Inputs, cost: Cost | None = None, **wildcards: Any
    ) -> Job:
        """Add a job whose result the unit's tables are made from, and return it."""
        job = self.jobs.add(spec, self.names, inputs, cost=cost, **wildcards)
        self.runs.append(job)
        return job

    def add_planned_run(self, run: RunPlan, **wildcards: Any) -> Job:
        """Add a planned run to the unit, and return its job. `wildcards` replace its own."""
        wildcards = run.wildcards | wildcards
        return self.add_run(run.spec, run.inputs, run.cost, precision=run.precision, **wildcards)

    def for_this_dataset(
        self, by_domain: dict[str, float], without: Sequence[str] = ()
    ) -> dict[str, float]:
        """Return those entries of a setting by domain that concern this unit's dataset."""
        return {
            domain: value
            for domain, value in by_domain.items()
            if domain in self.domains and domain not in without
        }

    def partitioning(self: "UnitPlan[DataExperiment]") -> Partitioning:
        """Return how the examples within each domain are divided into train and test parts."""
        experiment = self.experiment
        train_fraction = self.for_this_dataset(experiment.train_fraction)
        return Partitioning(experiment.test_fraction, experiment.stratify, train_fraction)

    def partitioning_of_sources(self: "UnitPlan[DataExperiment]", split: Split) -> Partitioning:
        """Return the partitioning without the settings of domains that the split does not train on.

        Those cannot change the result, so they are kept out of the job's key.
        """
        partitioning = self.partitioning()
        sources = split.sources(self.domains)
        train_fraction = {
            domain: fraction
            for domain, fraction in partitioning.train_fraction.items()
            if domain in sources
        }
        train_only = tuple(domain for domain in self.small_domains_of(split) if domain in sources)
        if len(train_only) == len(sources):
            # The split names only small sources, and some of their examples must validate models.
            summaries = self.inputs.contents(self.names.dataset).survey.domains
            train_only = tuple(name for name in train_only if not summaries[name].can_be_split)
        return replace(partitioning, train_fraction=train_fraction, train_only=train_only)

    def small_domains_of(self, split: Split) -> list[str]:
        """Return the domains that are too small to test or validate on in a split.

        Size is judged against other domains, and a forward split must not know of later ones.
        """
        if not split.forward:
            return self.train_only
        # A dataset that has not been downloaded yet has no summaries.
        summaries = self.inputs.contents(self.names.dataset).survey.domains
        involved = split.involved(summaries)
        return find_small_domains({name: summaries[name] for name in involved})

    def count_sources(self: "UnitPlan[DataExperiment]", split: Split) -> int:
        """Return the number of a split's sources that an algorithm can tell apart."""
        train_only = self.partitioning_of_sources(split).train_only
        return len(split.sources(self.domains)) - len(train_only)

    def require_splittable(self, key: str, domains: Sequence[str]) -> None:
        """Raise a config error about `key` if one of these domains is a single example or group."""
        summaries = self.inputs.contents(self.names.dataset).survey.domains
        for name in domains:
            # A dataset that has not been downloaded yet has no summaries.
            if name in summaries and not summaries[name].can_be_split:
                unit = "example" if summaries[name].size == 1 else "group"
                raise config_error(
                    key,
                    f"the domain '{name}' of '{self.names.dataset}' has only one {unit}, so it "
                    "cannot be split into training and test examples. Name another domain.",
                )

    def feature_inputs(self, split: Split) -> Inputs:
        """Return the features of the split's domains alone, so that others never redo a job."""
        features = self.inputs.features(self.names.dataset, self.names.backbone)
        return {"features": [self._index_of(split, features)]}

    def image_inputs(self, split: Split) -> Inputs:
        """Return the manifests of the split's domains, and the weights to fine-tune on them."""
        manifests = self.inputs.manifests(self.names.dataset)
        return {
            "manifests": [self._index_of(split, manifests)],
            "weights": self.inputs.weights(self.names.backbone),
        }

    def _index_of(self, split: Split, whole_index: Job) -> Job:
        """Return the index of a split's domains, whose key depends on no other domain."""
        dataset = self.names.dataset
        involved = set(split.involved(self.domains))
        # They keep the order of the whole index, which stands in for a subset of every domain.
        domains = tuple(name for name in self.inputs.contents(dataset).sizes if name in involved)
        entry = self.inputs.datasets[dataset]
        may_have_links = bool(entry.path) and entry.duplicates != "allow"
        if split.forward and may_have_links:
            return self.inputs.isolated_subset(whole_index, domains)
        return self.inputs.subset(whole_index, domains)

    def cost_of_paths(self, budgeted_paths: int, expected_paths: float) -> Cost:
        """Return the cost of a job that fits linear models along grids of C, called paths.

        Parameters
        ----------
        budgeted_paths : int
            The number of paths that its time limit is set for, with a wide margin on each.
        expected_paths : float
            The number that it is expected to fit, which sets its estimated time.
        """
        contents = self.inputs.contents(self.names.dataset)
        n_examples = contents.examples
        n_features = self.inputs.width(self.names.dataset, self.names.backbone)
        # A path multiplies the features by the weights many times, and decomposes one matrix.
        multiplications = n_examples * (n_features + OVERHEAD_IN_FEATURES) * contents.classes
        matrix_size = min(n_examples, n_features)
        seconds_per_path = 2e-8 * multiplications + 1.7e-9 * matrix_size**3
        data_mb = 16e-6 * n_examples * (n_features + 10 * contents.classes)
        return Cost(
            mem_mb=1500 + data_mb + 64e-6 * matrix_size**2,
            minutes=20 + budgeted_paths * multiplications / 2e8,
            seconds=0.2 + expected_paths * seconds_per_path,
            disk_mb=0.02 + 40e-6 * n_examples / len(self.domains),
        )

    def note_reduction(self, what: str, used: int, full: int) -> None:
        """Note it if the unit uses fewer of something, such as seeds, than the study's budget."""
        reduction = f"{used:,} of {full:,} {what}"
        if used < full and reduction not in self.reductions:
            self.reductions.append(reduction)

    def describe(self) -> ExperimentUnit:
        """Return the description of the unit that its jobs are given."""
        # The first four are in `names`, and each run's own header records its precision.
        # `ablate` becomes `ablations`, so that changing it leaves the exported models as they are.
        left_out = {"study", "name", "datasets", "backbones", "precision", "ablate"}
        settings = self.experiment.model_dump(exclude=left_out)
        for name, default in UNSTORED_DEFAULTS.items():
            if settings.get(name) == default:
                del settings[name]
        return ExperimentUnit(
            study=self.experiment.study,
            names=self.names,
            domains=self.domains,
            held_out=self.held_out,
            methods=self.methods,
            reductions=self.reductions,
            settings=settings,
            report_code=self.report_code,
            splits=self.splits,
            train_only=self.train_only,
            task=self.task.name if self.names.dataset else Classification.name,
            ablations=tuple(self.ablations),
            notes=tuple(dict.fromkeys(self.notes)),
        )
