"""The specs of the jobs of the study `linear`, and the results that they write."""

from dataclasses import dataclass, field

from dgflow.data.splits import Partitioning, Split
from dgflow.data.table_encoding import TableEncoding
from dgflow.experiments.unit import RUN_FOLDER
from dgflow.jobs.job import Spec
from dgflow.jobs.record import Record


@dataclass(frozen=True)
class SvcPath:
    """A linear model's settings, and the grid of C along which it is fitted.

    Ridge regression uses only `log2_c` and `normalise`.
    """

    log2_c: tuple[int, ...]
    solver: str
    loss: str
    multiclass: str
    intercept_scaling: float
    normalise: str


@dataclass(frozen=True)
class FitPath(Spec):
    """Fits and scores a linear model at every C, for one held-out domain and seed."""

    KIND = "linear_run"
    OUTPUTS = (RUN_FOLDER + "/linear.npz",)
    RUN = "dgflow.studies.linear.fitting:fit_path"

    model: SvcPath
    split: Split
    partitioning: Partitioning
    seed: int
    validations: tuple[str, ...]
    """The selection rules to cross-validate for. The oracle needs no fits of its own."""
    folds: int | None
    """The number of folds of instance-wise selection. None gives one per source domain."""


@dataclass(frozen=True)
class Curves:
    """The scores of one run, as accuracies or MAEs. Each list has a value for every C."""

    oracle: list[float]
    """The score on the whole held-out domain."""
    novel: list[float]
    """The score on the held-out domain's test part."""
    seen: list[float]
    """The score on that test part when the held-out domain is trained on too.

    The training set is subsampled to the same total size as that of `novel`.
    """
    source_ramp: list[float] | None = None
    """An SVC's ramp loss on the training examples, averaged over the source domains."""
    target_ramp: list[float] | None = None
    """An SVC's ramp loss on the held-out domain."""
    domain_wise: list[float] | None = None
    """The score of leave-one-domain-out cross-validation, if it was run."""
    instance_wise: list[float] | None = None
    """The score of k-fold cross-validation, if it was run."""

    def for_rule(self, rule: str) -> list[float] | None:
        """Return the curve that a selection rule chooses by."""
        curves = {
            "domain_wise": self.domain_wise,
            "instance_wise": self.instance_wise,
            "oracle": self.oracle,
        }
        return curves[rule]


@dataclass(frozen=True)
class LinearRun(Record):
    """The result of a `FitPath` job.

    Its arrays describe the held-out examples: their `rows` in the dataset, their `labels`, and the
    `predictions`, of shape (n_values_of_c, n_examples). The fitted `Preprocessing` may add its own.
    """

    settings: FitPath
    classes: list[str]
    curves: Curves
    chosen: dict[str, int]
    """The index of the C that each rule selects."""
    converged: list[bool]
    """Whether all of the fits converged, for each C."""
    radius: float | None
    """The largest norm of a training example, which the bound on an SVC's gap needs."""
    source_sizes: list[int]
    """The number of training examples from each source domain."""
    majority: float
    """The held-out score of always predicting the commonest training class, or the median label."""
    table_encoding: TableEncoding = field(default_factory=TableEncoding)
    """How a table's categories, dates and missing values were turned into numbers."""


@dataclass(frozen=True)
class VaryDomains(Spec):
    """Fits paths on samples of equal size that come from different numbers of source domains."""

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
    """The held-out score at every C of a linear model that was fitted on one sample."""

    held_out: str
    domains: int
    """The number of source domains in the sample."""
    examples: int
    """The total number of examples in the sample."""
    accuracies: list[float]
    """The scores, which for ridge regression are MAEs."""
    converged: bool


@dataclass(frozen=True)
class DomainsRun(Record):
    """The result of a `VaryDomains` job."""

    settings: VaryDomains
    paths: list[SamplePath]


@dataclass(frozen=True)
class RefitPath(Spec):
    """Selects C by leaving out each domain in turn, and then fits a model on all the examples."""

    KIND = "linear_refit"
    OUTPUTS = ("results/runs/{experiment}/{dataset}/{backbone}/refit.npz",)
    RUN = "dgflow.studies.linear.fitting:refit"

    model: SvcPath


@dataclass(frozen=True)
class ExportModel(Spec):
    """Saves the refitted model together with its preprocessing and its expected score."""

    KIND = "model"
    OUTPUTS = ("results/models/{experiment}/{dataset}/{backbone}.npz",)
    RUN = "dgflow.studies.linear.fitting:export_model"
    DERIVED = True

    label_type: str = "text"
    """The type in which the dataset gives its labels, and in which the model returns them."""
