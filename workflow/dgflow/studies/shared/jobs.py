"""The specs of the jobs that turn runs into tables, figures, predictions and the report."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from dgflow.data.splits import Split
from dgflow.experiments.unit import ExperimentUnit
from dgflow.jobs.index import IndexFiles
from dgflow.jobs.job import Names, Spec
from dgflow.jobs.record import Record


@dataclass(frozen=True)
class ReportItem:
    """One listing, table or figure that a study can produce.

    Parameters
    ----------
    name
        The stem of the item's files. It is also a target that a user can ask for.
    kind
        A "listing" is a CSV file of tidy data, for programs to read. A "table" is formatted for
        people, as CSV, Markdown and LaTeX. A "figure" is saved as PDF and PNG. Tables and
        figures also get a text file with their caption and the notes on the run.
    function
        The function that makes the item, as `module:name`. It takes a `ReportData`, and returns a
        data frame for a listing, a `Table` for a table, or a `Figure` for a figure.
    title, caption
        The text that goes with a figure. A `Table` carries its own. It is pasted into papers, so
        it names no file, table, command or config key.
    origin
        A sentence that says which figure, table or theorem of which paper the item reproduces.
        The report prints it under the item's title.
    per_dataset
        Whether to make a separate item for each dataset, named `NAME_DATASET`.
    needs
        What a unit must have to appear in the item. It is one of the `traits` that planning gives
        a unit, such as "networks", or it is "claims" for a unit whose study tests claims. The item
        is left out if no unit qualifies.
    in_report
        Where the report shows a table or figure. "first" is at the top, and "model" is beside the
        exported model. "open" and "folded" are in the study's section, expanded or collapsed.
        "no" leaves a table out. Listings are never shown.
    reads_profiles
        Whether its function reads the `ProfileDomains` results of its units.
    section, units
        The title of the item's section, and the units that it shows. Planning fills these in.
    """

    name: str
    kind: Literal["listing", "table", "figure"]
    function: str
    title: str = ""
    caption: str = ""
    origin: str = ""
    per_dataset: bool = False
    needs: str = ""
    in_report: Literal["first", "model", "open", "folded", "no"] = "open"
    reads_profiles: bool = False
    section: str = ""
    units: tuple[Names, ...] = ()

    @property
    def wildcards(self) -> dict[str, str]:
        """The value of `{listing}`, `{table}` or `{figure}` in the paths of the item's files."""
        return {self.kind: self.name}


class IndexRuns(IndexFiles):
    """Lists the run files of one unit, so that later jobs need only this one input."""

    OUTPUTS = ("results/indexes/runs/{unit}.json",)


@dataclass(frozen=True)
class ProfileDomains(Spec):
    """Measures how each test domain differs from those it was tested from, and maps all domains.

    It reads one backbone's features and no run, so a new method, seed or metric does not redo it.
    It is not `DERIVED`, so that no table or figure needs the features once it is done.
    """

    KIND = "domain_profiles"
    OUTPUTS = ("results/profiles/{experiment}/{dataset}/{backbone}.npz",)
    RUN = "dgflow.studies.compare.profiling:profile_domains"

    domains: list[str]
    splits: list[Split]


@dataclass(frozen=True)
class Presentation(Spec):
    """The base class of the jobs that write report items, or the report itself.

    These jobs take only seconds. So they have no revision to raise by hand: their key includes a
    hash of their source code, and any edit to that code runs them again.
    """

    KIND = "presentation"
    DERIVED = True

    source_digest: str
    units: list[ExperimentUnit]
    items: tuple[ReportItem, ...]
    """The report has all the items, and every other job has one."""
    margin: float
    alpha: float
    display_names: dict[str, str]
    pooled_as: dict[str, str]
    """The name under which each dataset counts in the verdicts across datasets, if it does."""
    data_notes: dict[str, list[str]]
    """The remarks that planning made about each dataset, if an item reads manifests."""
    data_warnings: dict[str, list[str]]
    """The warnings that planning gave about the same datasets."""
    published_totals: dict[str, list[int]]
    """The sizes of the published copies of each dataset that has several."""
    display_order: tuple[str, ...] = field(default=(), kw_only=True)

    @property
    def libraries(self) -> tuple[str, ...]:
        """The modules that the job will load by name, so that they can be imported in advance."""
        references = [unit.report_code.results for unit in self.units]
        # The report embeds figures that other jobs drew, so it needs no plotting modules.
        if len(self.items) == 1:
            references.append(self.items[0].function)
        modules = {reference.partition(":")[0] for reference in references}
        return tuple(sorted(modules))


class WriteListing(Presentation):
    """Writes one data frame as a tidy CSV file."""

    OUTPUTS = ("results/tables/{listing}.csv",)
    RUN = "dgflow.studies.shared.writing:write_report_item"


class WriteTable(Presentation):
    """Writes one table as CSV, Markdown and LaTeX, with its notes beside it."""

    OUTPUTS = (
        "results/tables/{table}.csv",
        "results/tables/{table}.md",
        "results/tables/{table}.tex",
        "results/tables/{table}.notes.txt",
    )
    RUN = "dgflow.studies.shared.writing:write_report_item"


class DrawFigure(Presentation):
    """Saves one figure as PDF and PNG, with its caption and notes beside it."""

    OUTPUTS = (
        "results/figures/{figure}.pdf",
        "results/figures/{figure}.png",
        "results/figures/{figure}.notes.txt",
    )
    RUN = "dgflow.studies.shared.writing:write_report_item"

    @property
    def libraries(self) -> tuple[str, ...]:
        """The modules that draw the figure, and those that save it."""
        backends = ("matplotlib.backends.backend_agg", "matplotlib.backends.backend_pdf")
        return (*super().libraries, "dgflow.report.finish", *backends)


WRITERS: dict[str, type[Presentation]] = {
    "listing": WriteListing,
    "table": WriteTable,
    "figure": DrawFigure,
}
"""The spec that writes each kind of `ReportItem`."""


class WriteReport(Presentation):
    """Writes the HTML report, and the summary that is printed when a run ends."""

    OUTPUTS = ("results/report.html", "results/summary.txt")
    RUN = "dgflow.studies.shared.reporting:write_report"


@dataclass(frozen=True)
class ReportPartial(Presentation):
    """Writes a report, with its tables and figures, from the runs that have finished so far."""

    OUTPUTS = ("results/partial",)
    RUN = "dgflow.studies.shared.reporting:report_partial"

    finished_runs: list[list[Path]]
    """The files of each unit's finished runs.

    They are not the job's inputs, because Snakemake would then start the unfinished runs too.
    """
    manifests: dict[str, list[Path]]
    """The files of each dataset's finished manifests."""
    manifest_indexes: dict[str, Path]
    """The index of each dataset's manifests, which exists once a run on it has finished."""
    profiles: list[Path]
    """The finished results of `ProfileDomains`."""
    n_planned_runs: int


@dataclass(frozen=True)
class ExportPredictions(Spec):
    """Writes the predictions of one unit's selected models on their held-out examples."""

    KIND = "predictions"
    REVISION = 2
    OUTPUTS = ("results/predictions/{experiment}/{dataset}/{backbone}.parquet",)
    RUN = "dgflow.studies.shared.predictions:export_predictions"
    DERIVED = True

    unit: ExperimentUnit = field(metadata={"stored_as": "cell"})


@dataclass(frozen=True)
class ExportedPredictions(Record):
    """The header of a file of predictions."""

    classes: list[str]
    """The class names, in the order of the values in the column `probabilities`."""
