"""The job that makes one listing, table or figure, and saves it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from dgflow.core.digest import digest
from dgflow.core.files import write_text
from dgflow.core.memo import state_digest
from dgflow.core.typed_json import encode
from dgflow.experiments.unit import ExperimentUnit
from dgflow.jobs.context import JobContext
from dgflow.jobs.index import Index
from dgflow.report.latex_text import latex_caption
from dgflow.report.notes import notes_text
from dgflow.report.table import MISSING, Entry, Table, listing_csv
from dgflow.studies.shared.jobs import Presentation, ReportItem
from dgflow.studies.shared.results import AnyReportData, ReportData, StudyResults

# A worker often makes several tables and figures from the same runs. It ends once it has grown
# large (see `dgflow.jobs.worker`), which bounds the size of this.
_loaded_units: dict[str, StudyResults[Any]] = {}


def write_report_item(spec: Presentation, context: JobContext) -> None:
    """Write the files of the spec's one item."""
    (item,) = spec.items
    save_item(item, load_report_data(spec, context), context.request.outputs)


def load_report_data(spec: Presentation, context: JobContext) -> AnyReportData:
    """Return the results of the spec's units, from the indexes that are the job's inputs."""
    manifest_indexes = dict(zip(spec.data_notes, context.inputs("manifests"), strict=True))
    manifests = {dataset: Index.read(path).files for dataset, path in manifest_indexes.items()}
    units = []
    for unit, index_path in zip(spec.units, context.inputs("runs"), strict=True):
        manifest_index = manifest_indexes.get(unit.names.dataset)
        units.append(_load_unit(unit, index_path, spec.display_names, manifest_index))
    return ReportData(units, spec, manifests, context.inputs("profiles"))


def _load_unit(
    unit: ExperimentUnit,
    run_index: Path,
    display_names: dict[str, str],
    manifest_index: Path | None,
) -> StudyResults[Any]:
    """Return a unit's results, as an earlier job in this process has read them if there was one."""
    index = Index.read(run_index)
    files = [run_index, *index.files]
    if manifest_index:
        files.append(manifest_index)
    key = digest(encode(unit), display_names, state_digest(file.absolute() for file in files))
    if key not in _loaded_units:
        _loaded_units[key] = StudyResults.of(unit, index.files, display_names, manifest_index)
    return _loaded_units[key]


def make_table(item: ReportItem, results: AnyReportData) -> Table:
    """Call a table's function on the units that it shows, and apply the display names and order."""
    table = resolve_name(item.function)(results.only(item.units))
    # A table of pixels or of a table's own columns has no backbone to speak of.
    if _column_values(table, "Backbone") <= {"raw", MISSING} and "raw" not in results.display.plain:
        table = replace(table, csv_only_columns=[*table.csv_only_columns, "Backbone"])
    table = table.renamed(results.display).ordered(results.display)
    return replace(table, shows_n=results.partial)


def _column_values(table: Table, column: str) -> set[Entry]:
    """Return the distinct entries of a column, of which a table that lacks it has none."""
    if column not in table.columns:
        return set()
    index = table.columns.index(column)
    return {row[index] for row in table.rows}


def save_item(item: ReportItem, results: AnyReportData, paths: Sequence[Path]) -> None:
    """Make an item, and save it to `paths`, which are in the order of its spec's `OUTPUTS`."""
    results = results.only(item.units)
    if item.kind == "listing":
        _save_listing(item, results, paths)
    elif item.kind == "table":
        _save_table(item, results, paths)
    else:
        _save_figure(item, results, paths)


def _save_listing(item: ReportItem, results: AnyReportData, paths: Sequence[Path]) -> None:
    frame = resolve_name(item.function)(results)
    if results.partial:
        frame = frame.assign(partial=True)
    write_text(paths[0], listing_csv(frame))


def _save_table(item: ReportItem, results: AnyReportData, paths: Sequence[Path]) -> None:
    table = make_table(item, results)
    # The files may be read without the report, so they repeat the report's general notes.
    table = replace(table, notes=[*table.notes, *results.notes()])
    csv_path, markdown_path, latex_path, notes_path = paths
    write_text(csv_path, table.csv())
    write_text(markdown_path, table.markdown())
    write_text(latex_path, table.latex(item.name, results.display))
    write_text(
        notes_path, notes_text(table.title, table.paper_caption, table.notes, table.findings)
    )


def _save_figure(item: ReportItem, results: AnyReportData, paths: Sequence[Path]) -> None:
    # This imports matplotlib, which is slow, and which the jobs for tables do not need.
    from dgflow.report import finish

    figure = resolve_name(item.function)(results)
    if results.partial and finish.is_blank(figure):
        return
    *image_paths, notes_path = paths
    notes = results.notes() + finish.save(figure, image_paths, results.display)
    title = f"{item.title} ({results.dataset_title})" if item.per_dataset else item.title
    source = latex_caption(title, item.caption, f"fig:{item.name}", results.display)
    write_text(notes_path, notes_text(title, item.caption, notes, latex_caption=source))
