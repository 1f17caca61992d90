"""The specs of the study's jobs, and what they write."""

from dataclasses import dataclass

from dgflow.data.splits import Partitioning, Split
from dgflow.experiments.unit import RUN_FOLDER
from dgflow.jobs.job import Spec
from dgflow.jobs.record import Record


@dataclass(frozen=True)
class SvcPath:
    log2_c: tuple[int, ...]
    solver: str
    loss: str
    multiclass: str
    intercept_scaling: float
    normalise: str


@dataclass(frozen=True)
class FitPath(Spec):
    KIND = "linear_run"
    OUTPUTS = (RUN_FOLDER + "/linear.npz",)
    RUN = "dgflow.studies.linear.fitting:fit_path"

    model: SvcPath
    split: Split
    partitioning: Partitioning
    seed: int
    validations: tuple[str, ...]
    """The rules to cross-validate for. The oracle needs no fit of its own."""
    folds: int | None


@dataclass(frozen=True)
class Curves:
    """Each has a score for every C."""

    oracle: list[float]
    novel: list[float]
    seen: list[float]
    source_ramp: list[float]
    target_ramp: list[float]
    domain_wise: list[float] | None = None
    instance_wise: list[float] | None = None


@dataclass(frozen=True)
class LinearRun(Record):
    settings: FitPath
    classes: list[str]
    curves: Curves
    chosen: dict[str, int]
    converged: list[bool]
    radius: float
    source_sizes: list[int]
    majority: float


@dataclass(frozen=True)
class VaryDomains(Spec):
    KIND = "linear_domains_run"
    OUTPUTS = ("results/runs/{experiment}/{dataset}/{backbone}/seed{seed}.domain_counts.json",)
    RUN = "dgflow.studies.linear.fitting:vary_domains"

    model: SvcPath
    held_out: tuple[str, ...]
    seed: int
    domain_counts: tuple[int, ...]
    example_counts: tuple[int, ...]


@dataclass(frozen=True)
class SamplePath:
    """Of a model fitted on so many `examples`, from so many source `domains`."""

    held_out: str
    domains: int
    examples: int
    accuracies: list[float]
    converged: bool


@dataclass(frozen=True)
class DomainsRun(Record):
    settings: VaryDomains
    paths: list[SamplePath]


@dataclass(frozen=True)
class RefitPath(Spec):
    KIND = "linear_refit"
    OUTPUTS = ("results/runs/{experiment}/{dataset}/{backbone}/refit.npz",)
    RUN = "dgflow.studies.linear.fitting:refit"

    model: SvcPath


class ExportModel(Spec):
    KIND = "model"
    OUTPUTS = ("results/models/{experiment}/{dataset}/{backbone}.npz",)
    RUN = "dgflow.studies.linear.fitting:export_model"
    DERIVED = True
