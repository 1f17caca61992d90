"""The linear candidate's job. The other candidates' jobs are those of any network."""

from dataclasses import dataclass

from dgflow.data.splits import Partitioning, Split
from dgflow.jobs.job import Spec
from dgflow.jobs.record import Record
from dgflow.metrics.choice import Finalist
from dgflow.metrics.scores import Metrics
from dgflow.studies.shared.jobs import RUN_FOLDER

LINEAR = "linear"
FINETUNED = "+finetune"
"""Ends a method's name where the same algorithm also runs on frozen features."""

# With more domains than this, they are left out in folds: for testing, and for choosing C.
MOST_LEFT_OUT_SINGLY = 10
FOLDS = 5


@dataclass(frozen=True)
class FitCandidate(Spec):
    KIND = "linear_candidate"
    OUTPUTS = (RUN_FOLDER + "/svc.npz",)
    RUN = "dgflow.studies.compare.fitting:fit_candidate"

    log2_c: tuple[int, ...]
    """The grid to start from."""
    normalise: str
    split: Split
    partitioning: Partitioning
    seed: int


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
    finalists: list[Finalist]
    unconverged: list[int]
    at_edge: list[str]
    """The metrics that would have gone beyond the widest grid."""
