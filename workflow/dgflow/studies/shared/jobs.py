"""The specs of the jobs that turn runs into tables, figures, predictions and the report."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeVar

from dgflow.data.splits import Split
from dgflow.jobs.index import IndexFiles
from dgflow.jobs.job import Names, Spec
from dgflow.jobs.record import Record

F = TypeVar("F")

RUN_FOLDER = "results/runs/{experiment}/{dataset}/{backbone}/{held_out}/seed{seed}"


@dataclass(frozen=True)
class Row:
    """An algorithm with a kind of batch. `rank` fixes its place in tables and its look."""

    algorithm: str
    batches: str
    rank: int
    lacks_sources: bool = False
    """Whether it compares source domains, and has only one."""


@dataclass(frozen=True)
class Cell:
    """One experiment on one dataset and backbone: the unit that tables are made from."""

    study: str
    names: Names
    domains: list[str]
    held_out: list[str]
    rows: list[Row]
    reductions: list[str]
    given: dict[str, Any]
    """The experiment's settings in transit; `Findings.settings` is how they are read."""
    splits: dict[str, Split] = field(default_factory=dict)
    """By name, where the study does more than hold out each domain."""


@dataclass(frozen=True)
class Exhibit:
    """Decorates a function of a study's `tables.py` or `figures.py`, and so makes it a target.

    A listing returns a data frame, a table a `Table`, and a figure a `Figure`, whose `title` and
    `caption` stand here. It is given its study's cells that have the trait that it `needs`.
    Planning reads the arguments from the source, so they are literals, and fills in the last three.
    Its `name` is the function's, unless one is given.
    """

    kind: Literal["listing", "table", "figure"]
    title: str = ""
    caption: str = ""
    per_dataset: bool = False
    needs: str = ""
    reads_manifests: bool = False
    in_report: Literal["first", "model", "open", "folded", "no"] = "open"
    name: str = ""
    function: str = ""
    section: str = ""
    cells: tuple[Names, ...] = ()

    def __call__(self, function: F) -> F:
        return function


class IndexRuns(IndexFiles):
    OUTPUTS = ("results/indexes/runs/{cell}.json",)


@dataclass(frozen=True)
class Presentation(Spec):
    """It costs seconds, so it is keyed by its source and needs no revision."""

    KIND = "presentation"
    DERIVED = True

    code: str
    cells: list[Cell]
    exhibits: tuple[Exhibit, ...]
    margin: float
    alpha: float
    display_names: dict[str, str]
    data_notes: dict[str, list[str]]
    data_warnings: dict[str, list[str]] = field(default_factory=dict, kw_only=True)

    @property
    def libraries(self) -> tuple[str, ...]:
        results = {f"dgflow.studies.{cell.study}.results" for cell in self.cells}
        exhibits = {each.function.partition(":")[0] for each in self.exhibits}
        # The report only shows the figures that other jobs have drawn.
        return tuple(sorted(results | (exhibits if len(self.exhibits) == 1 else set())))


class WriteListing(Presentation):
    OUTPUTS = ("results/tables/{listing}.csv",)
    RUN = "dgflow.studies.shared.writing:write_exhibit"


class WriteTable(Presentation):
    OUTPUTS = tuple(f"results/tables/{{table}}.{suffix}" for suffix in ("csv", "md", "tex"))
    RUN = WriteListing.RUN


class DrawFigure(Presentation):
    OUTPUTS = ("results/figures/{figure}.pdf", "results/figures/{figure}.png")
    RUN = WriteListing.RUN


@dataclass(frozen=True)
class ExportPredictions(Spec):
    KIND = "predictions"
    OUTPUTS = ("results/predictions/{experiment}/{dataset}/{backbone}.parquet",)
    RUN = "dgflow.studies.shared.predictions:export_predictions"
    DERIVED = True

    cell: Cell


@dataclass(frozen=True)
class ExportedPredictions(Record):
    classes: list[str]
    """In the order of any `probabilities`."""


class WriteReport(Presentation):
    OUTPUTS = ("results/report.html", "results/summary.txt")
    RUN = "dgflow.studies.shared.reporting:write_report"


@dataclass(frozen=True)
class ReportPartial(Presentation):
    OUTPUTS = ("results/partial",)
    RUN = "dgflow.studies.shared.reporting:report_partial"

    finished: list[list[Path]]
    """Each cell's fresh runs. They are not inputs, or Snakemake would go and finish the others."""
    manifests: dict[str, list[Path]]
    planned: int


WRITERS = {"listing": WriteListing, "table": WriteTable, "figure": DrawFigure}
