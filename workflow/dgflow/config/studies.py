"""Each study's settings, and the experiments that apply a study to data."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Discriminator, Field, Tag, model_validator

from dgflow.config.base import Choices, Count, Name, Positive, Seed, Strict

PAPER_STEPS = 5001

Batches = Literal["balanced", "proportional"]
NeuralSelection = Literal["training_domain", "leave_one_domain_out", "oracle"]
Exponent = Annotated[int, Field(ge=-30, le=30)]


class Range(Strict):
    default: float
    low: float
    high: float

    @model_validator(mode="after")
    def _is_ordered(self) -> Self:
        if self.low > self.high:
            raise ValueError("`low` is above `high`")
        return self


def _shape_of(value: Any) -> str:
    if isinstance(value, dict | Range):
        return "<range>"
    return "<list>" if isinstance(value, list) else "<one>"


SearchOverride = Annotated[
    Annotated[float, Tag("<one>")]
    | Annotated[list[float], Field(min_length=1), Tag("<list>")]
    | Annotated[Range, Tag("<range>")],
    Discriminator(_shape_of),
]


class SplitSettings(Strict):
    test_fraction: Annotated[float, Field(gt=0, lt=1)] = 0.2
    stratify: bool = True


class LinearSettings(SplitSettings):
    paper_seeds: ClassVar[int] = 5

    log2_c: Choices[Exponent] = list(range(-10, 11))
    selection: Choices[Literal["domain_wise", "instance_wise", "oracle"]] = [
        "domain_wise",
        "instance_wise",
        "oracle",
    ]
    folds: Annotated[int, Field(ge=2)] | None = None
    solver: Literal["path", "liblinear"] = "path"
    loss: Literal["squared_hinge", "hinge"] = "squared_hinge"
    multiclass: Literal["ovr", "crammer_singer"] = "ovr"
    intercept_scaling: Annotated[float, Field(ge=0)] = 1.0
    normalise: Literal["none", "l2", "standard"] = "none"
    delta: Annotated[float, Field(gt=0, lt=0.5)] = 0.05

    @model_validator(mode="after")
    def _solver_fits(self) -> Self:
        if self.solver == "path" and (self.loss, self.multiclass) != ("squared_hinge", "ovr"):
            raise ValueError("another `loss` or `multiclass` needs `solver: liblinear`")
        return self


class NeuralSettings(SplitSettings):
    paper_seeds: ClassVar[int] = 3

    trials: Annotated[int, Field(ge=1, le=10_000)] = 2
    steps: Count = PAPER_STEPS
    checkpoint_interval: Count | None = None
    hidden_units: Count = 256
    selection: Choices[NeuralSelection] = ["training_domain"]
    search: dict[str, SearchOverride] = {}
    finetune: bool = False
    keep_weights: bool = False
    spread: Literal["sample", "population"] = "sample"


class ComplexitySettings(NeuralSettings):
    algorithms: Choices[Name] = ["CORAL", "ERM", "IRM", "MMD", "Mixup", "RSC", "SD", "VREx"]
    curve_steps: Annotated[int, Field(ge=0)] | None = None
    curve_points: Count = 50


class VarianceSettings(NeuralSettings):
    trials: Annotated[int, Field(ge=1, le=10_000)] = 20
    methods: Choices[Name] = ["ERM", "RVP", "VREx", "WeightingCorrection"]
    batches: Choices[Batches] = ["balanced", "proportional"]
    min_per_domain: Annotated[int, Field(ge=2)] = 2
    anchor: dict[Name, Positive] = {}
    group_by: Literal["domain", "class"] = "domain"
    id_accuracy: Literal["pooled", "mean"] = "pooled"
    test_mixture: dict[Name, Annotated[float, Field(ge=0)]] = {}
    loss_clip: Positive | None = None

    @model_validator(mode="after")
    def _anchor_fits(self) -> Self:
        if self.anchor and self.group_by == "class":
            raise ValueError("`anchor` weighs domains, so it cannot go with `group_by: class`")
        return self


class SimulationSettings(Strict):
    paper_seeds: ClassVar[int] = 10

    domain_counts: Choices[Annotated[int, Field(ge=2, le=100_000)]] = [3, 10, 30, 100, 300, 1000]
    domain_sizes: Choices[Annotated[int, Field(ge=2, le=100_000)]] = [20, 200]
    dimensions: Count = 20
    shift: Annotated[float, Field(ge=0)] = 0.5
    imbalance: Annotated[float, Field(ge=0, le=5)] = 1.5
    penalty: Annotated[float, Field(ge=0)] = 0.3
    log2_c: Choices[Exponent] = list(range(-10, 11))
    delta: Annotated[float, Field(gt=0, lt=0.5)] = 0.05


class Studies(Strict):
    linear: LinearSettings = Field(default_factory=LinearSettings)
    complexity: ComplexitySettings = Field(default_factory=ComplexitySettings)
    variance: VarianceSettings = Field(default_factory=VarianceSettings)
    simulation: SimulationSettings = Field(default_factory=SimulationSettings)


class Experiment(Strict):
    study: Literal["linear", "complexity", "variance", "simulation"]
    name: Name
    seeds: Choices[Seed]


class DataExperiment(Experiment, SplitSettings):
    datasets: Choices[Name]
    backbones: Choices[Name]
    held_out: Choices[Name] | None = None
    train_fraction: dict[Name, Annotated[float, Field(gt=0, le=1)]] = {}


class LinearExperiment(DataExperiment, LinearSettings):
    pass


class ComplexityExperiment(DataExperiment, ComplexitySettings):
    pass


class VarianceExperiment(DataExperiment, VarianceSettings):
    pass


class SimulationExperiment(Experiment, SimulationSettings):
    pass


EXPERIMENTS: dict[str, type[Experiment]] = {
    "linear": LinearExperiment,
    "complexity": ComplexityExperiment,
    "variance": VarianceExperiment,
    "simulation": SimulationExperiment,
}
