"""The specs of the jobs that train networks, and what they write."""

from dataclasses import dataclass, field

from dgflow.backbones.description import MODULES, Encoding, Weights
from dgflow.data.splits import Partitioning, Split
from dgflow.evaluation.selection import Configuration
from dgflow.experiments.unit import RUN_FOLDER
from dgflow.jobs.job import Spec
from dgflow.jobs.record import Record
from dgflow.training.search import Override

RUN_STEM = RUN_FOLDER + "/{algorithm}.{variant}"
MOST_VALUES_ON_A_SHARED_GPU = 2**28
"""Of a dataset's features: a gigabyte."""


@dataclass(frozen=True)
class AlgorithmCode:
    name: str
    module: str | None
    """Of a built-in algorithm."""
    code: str | None
    """A revision, or a digest of its source. Format version 1 has none for a user's file."""
    parts: tuple["AlgorithmCode", ...] = ()
    """In place of those two: an algorithm, and then its add-ons."""


@dataclass(frozen=True)
class Batching:
    kind: str
    at_least: int = 2
    anchor: dict[str, float] = field(default_factory=dict)
    by_class: bool = False
    domains: int | None = None
    """How many of the source domains each batch draws from, unless it is all."""


@dataclass(frozen=True)
class Training(Spec):
    KIND = "neural_run"

    algorithm: AlgorithmCode
    batching: Batching
    search: dict[str, Override]
    split: Split
    partitioning: Partitioning
    seed: int
    trials: tuple[int, ...]
    space: str
    steps: int
    interval: int
    step_scale: float
    keep_weights: str
    """Of `none` of the checkpoints, of the `best`, or of `all` for a learning curve."""
    has_finalists: bool = field(default=False, kw_only=True)
    """Whether it keeps what is needed to select by any metric, and to calibrate, afterwards."""
    selects_last: bool = field(default=False, kw_only=True)
    """Whether the algorithm makes its own choice, so that only its last checkpoint competes."""
    halving: bool = field(default=False, kw_only=True)
    """Whether weak trials are stopped early."""

    @property
    def libraries(self) -> tuple[str, ...]:
        return ("torch", "scipy.optimize") if self.has_finalists else ("torch",)

    def competes(self, step: int) -> bool:
        return not self.selects_last or step == self.steps - 1

    @property
    def is_curve(self) -> bool:
        return self.keep_weights == "all"

    @property
    def variant(self) -> str:
        return "curve" if self.is_curve else self.batching.kind


@dataclass(frozen=True)
class TrainHeads(Training):
    OUTPUTS = (RUN_STEM + ".npz",)
    RUN = "dgflow.networks.heads:train_heads"

    hidden_units: int
    normalise: str = "none"

    @property
    def libraries(self) -> tuple[str, ...]:
        # A stack's first cross-entropy imports this, and SymPy with it.
        return (*super().libraries, "torch.fx.experimental.symbolic_shapes")


@dataclass(frozen=True)
class FineTune(Training):
    OUTPUTS = (RUN_STEM + "/trial{trial}.npz",)
    RUN = "dgflow.networks.finetuning:finetune"

    encoding: Encoding

    @property
    def libraries(self) -> tuple[str, ...]:
        return MODULES[self.encoding.library]


@dataclass(frozen=True)
class Scores:
    """A checkpoint's accuracies, by domain where they are mappings."""

    step: int
    loss: float | None
    train: dict[str, float]
    test: dict[str, float]
    whole: dict[str, float]
    validation: float
    pooled: float


@dataclass(frozen=True)
class TrialSummary:
    trial: int
    hyperparameters: dict[str, float]
    checkpoints: list[Scores]
    best_step: int
    saved_steps: list[int]
    flags: list[str]


@dataclass(frozen=True)
class NetworkRun(Record):
    settings: Training
    classes: list[str]
    domains: list[str]
    train_sizes: dict[str, int]
    device: str
    trials: list[TrialSummary]
    weights: Weights | None = None
    mixed_precision: bool = False
    finalists: list[Configuration] = field(default_factory=list)
    normalised: str = "none"
    flag_rules: int = 1
