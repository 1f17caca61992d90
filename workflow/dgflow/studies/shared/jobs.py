"""The specs of the jobs that turn runs into tables, figures, predictions and the report."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from dgflow.experiments.unit import ExperimentUnit
from dgflow.jobs.index import IndexFiles
from dgflow.jobs.job import Names, Spec
from dgflow.jobs.record import Record


@dataclass(frozen=True)
class ReportItem:
    """One table or figure, which is also a target that can be asked for by its name.

    Its `function` is given the results of the study's units that have the trait that it `needs`.
    A listing returns a data frame, a table a `Table`, and a figure a `Figure`, whose `title` and
    `caption` stand here. Planning fills in `section` and `units`.
    """

    name: str
    kind: Literal["listing", "table", "figure"]
    function: str
    title: str = ""
    caption: str = ""
    per_dataset: bool = False
    needs: str = ""
    reads_manifests: bool = False
    in_report: Literal["first", "model", "open", "folded", "no"] = "open"
    section: str = ""
    units: tuple[Names, ...] = ()


class IndexRuns(IndexFiles):
    OUTPUTS = ("results/indexes/runs/{unit}.json",)


@dataclass(frozen=True)
class Presentation(Spec):
    """It costs seconds, so it is keyed by its source and needs no revision."""

    KIND = "presentation"
    DERIVED = True

    code: str
    units: list[ExperimentUnit]
    exhibits: tuple[ReportItem, ...]
    margin: float
    alpha: float
    display_names: dict[str, str]
    data_notes: dict[str, list[str]]
    data_warnings: dict[str, list[str]] = field(default_factory=dict, kw_only=True)

    @property
    def libraries(self) -> tuple[str, ...]:
        results = {unit.report_code.results.partition(":")[0] for unit in self.units}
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

    unit: ExperimentUnit = field(metadata={"stored_as": "cell"})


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
    """Each unit's fresh runs. They are not inputs, or Snakemake would go and finish the others."""
    manifests: dict[str, list[Path]]
    planned: int


WRITERS = {"listing": WriteListing, "table": WriteTable, "figure": DrawFigure}
