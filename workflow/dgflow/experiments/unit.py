"""One experiment on one dataset and backbone, as its jobs are told of it."""

from dataclasses import dataclass, field
from typing import Any

from dgflow.data.splits import Split
from dgflow.jobs.job import Names

RUN_FOLDER = "results/runs/{experiment}/{dataset}/{backbone}/{held_out}/seed{seed}"


@dataclass(frozen=True)
class MethodSpec:
    """An algorithm with a kind of batch. `rank` fixes its place in tables and its look."""

    algorithm: str
    batches: str
    rank: int
    lacks_sources: bool = False
    """Whether it compares source domains, and has only one."""


@dataclass(frozen=True)
class ReportCode:
    """The code that reads a study's results, each written as `module:name`.

    It is named rather than imported, because it needs pandas and planning must start quickly.
    """

    results: str
    """The study's subclass of `StudyResults`."""
    evidence: str = ""
    """The function that gives the evidence for a paper's claims, if the study tests any."""
    answers: str = ""
    """The function that gives the recommendations which open the report, if there are any."""
    model_cards: str = ""
    """The function that describes the study's exported models, if the report shows any."""


@dataclass(frozen=True)
class ExperimentUnit:
    """One experiment on one dataset and backbone: the unit that tables are made from."""

    study: str
    names: Names
    domains: list[str]
    held_out: list[str]
    methods: list[MethodSpec] = field(metadata={"stored_as": "rows"})
    reductions: list[str]
    settings: dict[str, Any] = field(metadata={"stored_as": "given"})
    """The experiment's settings in transit; `StudyResults.settings` is how they are read."""
    report_code: ReportCode = field(compare=False)
    splits: dict[str, Split] = field(default_factory=dict)
    """By name, where the study does more than hold out each domain."""
