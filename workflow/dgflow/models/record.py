"""What a model's file says. Planning reads this, so it imports no heavy library."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dgflow.backbones.description import Encoding, Weights
from dgflow.data.example import TableOptions
from dgflow.evaluation.expectation import Expectation
from dgflow.jobs.record import Record

BACKBONE_ARRAYS = "backbone/"


@dataclass(frozen=True)
class FittedBackbone:
    name: str
    network: Encoding
    weights: Weights | None
    """The pretrained ones."""
    path: Path | None = None
    architecture: dict[str, Any] | None = None
    """Given if the file holds the backbone's weights itself."""
    finetuned: bool = False


@dataclass(frozen=True)
class ExpectedAccuracy:
    mean: float
    worst: float
    by_domain: dict[str, float]


@dataclass(frozen=True)
class Calibration:
    temperature: float
    domains: list[str]
    """Each was predicted by a model that had not trained on it."""


@dataclass(frozen=True)
class Choice:
    """How the model's settings were chosen."""

    metric: str
    rule: str
    validation: float | None
    """The metric on the examples that chose them."""
    hyperparameters: dict[str, float]
    tried: int
    """How many trials, or values of C."""
    flags: list[str]
    seed: int
    domains: list[str]
    """Those that it was fitted on."""
    trial: int | None = None
    step: int | None = None
    candidates: dict[str, float] = field(default_factory=dict)
    """The scores of those among which it was recommended."""
    margin: float | None = None


@dataclass(frozen=True)
class SavedModel(Record):
    """With the arrays `coef` and `intercept` of its last layer.

    Before that may come the backbone's arrays, `centre` and `scale`, and a layer of ReLUs with
    `hidden_coef` and `hidden_intercept`.
    """

    classes: list[str]
    log2_c: int | None
    normalise: str
    converged: bool
    backbone: FittedBackbone
    feature_names: tuple[str, ...]
    expected_accuracy: ExpectedAccuracy | None = None
    method: str = "linear"
    table: TableOptions = field(default_factory=TableOptions)
    calibration: Calibration | None = None
    choice: Choice | None = None
    expectation: Expectation | None = None
