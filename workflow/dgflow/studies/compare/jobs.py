"""The jobs of the linear candidate and of the models. The others are those of any network."""

from dataclasses import dataclass, field

from dgflow.core.names import slug
from dgflow.data.example import TableOptions
from dgflow.data.splits import Partitioning, Split
from dgflow.evaluation.metrics import Metrics
from dgflow.evaluation.selection import Configuration
from dgflow.experiments.unit import RUN_FOLDER, ExperimentUnit
from dgflow.jobs.job import Spec
from dgflow.jobs.record import Record

LINEAR = "linear"
FINETUNED = "+finetune"
"""Ends a method's name where the same algorithm also runs on frozen features."""

# With more domains than this, they are left out in folds: for testing, and for choosing C.
MOST_LEFT_OUT_SINGLY = 10
FOLDS = 5


def is_finetuned(method: str, finetune: bool | str) -> bool:
    return method.endswith(FINETUNED) if finetune == "both" else bool(finetune) and method != LINEAR


def candidate_key(backbone: str, method: str) -> str:
    return f"{slug(backbone)}/{method}"


@dataclass(frozen=True)
class FitCandidate(Spec):
    KIND = "linear_candidate"
    REVISION = 2
    OUTPUTS = (RUN_FOLDER + "/svc.npz",)
    RUN = "dgflow.studies.compare.fitting:fit_candidate"

    log2_c: tuple[int, ...]
    """The grid to start from."""
    normalise: str
    split: Split
    partitioning: Partitioning
    seed: int


class RefitCandidate(FitCandidate):
    """Fits on every example, and keeps each finalist's weights as a network's run would."""

    KIND = "linear_candidate_refit"
    REVISION = 1
    RUN = "dgflow.studies.compare.fitting:refit_candidate"


@dataclass(frozen=True)
class CandidateRun(Record):
    """With the test examples' `labels` and `domain`, and each finalist's probabilities."""

    settings: FitCandidate
    classes: list[str]
    domains: list[str]
    normalised: str
    log2_c: list[int]
    """The grid as it was widened."""
    validations: list[Metrics]
    finalists: list[Configuration]
    unconverged: list[int]
    at_edge: list[str]
    """The metrics that would have gone beyond the widest grid."""


@dataclass(frozen=True)
class ExportCandidate(Spec):
    """Of the one candidate that the rows of `units` name."""

    KIND = "model"
    OUTPUTS = ("results/models/{experiment}/{dataset}/{backbone}/{method}.npz",)
    RUN = "dgflow.studies.compare.export:export_model"
    DERIVED = True
    ONLY_IN = "candidates"

    units: list[ExperimentUnit] = field(metadata={"stored_as": "cells"})
    margin: float
    table: TableOptions


class ExportRecommended(ExportCandidate):
    OUTPUTS = ("results/models/{experiment}/{dataset}/recommended.npz",)
    ONLY_IN = ""
