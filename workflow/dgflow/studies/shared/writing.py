"""Writes listings, tables and figures."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from dgflow.core.files import write_text
from dgflow.jobs.context import JobContext
from dgflow.jobs.index import Index
from dgflow.report.table import Table, listing_csv
from dgflow.studies.shared.jobs import Presentation, ReportItem
from dgflow.studies.shared.results import ReportData, StudyResults

AnyReportData = ReportData[StudyResults[Any]]


def write_exhibit(spec: Presentation, context: JobContext) -> None:
    write(spec.exhibits[0], results_of(spec, context), context.request.outputs)


def results_of(spec: Presentation, context: JobContext) -> AnyReportData:
    runs, manifests = (
        [Index.read(i).files for i in context.inputs(n)] for n in ("runs", "manifests")
    )
    units = [
        StudyResults.of(*pair, spec.display_names) for pair in zip(spec.units, runs, strict=True)
    ]
    return ReportData(units, spec, dict(zip(spec.data_notes, manifests, strict=True)))


def table_of(exhibit: ReportItem, results: AnyReportData) -> Table:
    table = resolve_name(exhibit.function)(results.only(exhibit.units))
    return replace(table.renamed(results.options.display_names), shows_n=results.partial)


def write(exhibit: ReportItem, results: AnyReportData, paths: Sequence[Path]) -> None:
    results = results.only(exhibit.units)
    if exhibit.kind == "table":
        # A file stands alone, so it repeats the notes that the report gives once.
        table = table_of(exhibit, results)
        table = replace(table, notes=[*table.notes, *results.notes()])
        texts = table.csv(), table.markdown(), table.latex(exhibit.name)
        for path, text in zip(paths, texts, strict=True):
            write_text(path, text)
        return
    made = resolve_name(exhibit.function)(results)
    if exhibit.kind == "listing":
        write_text(paths[0], listing_csv(made.assign(partial=True) if results.partial else made))
        return
    from dgflow.report import finish

    if not (results.partial and finish.is_blank(made)):
        finish.save(made, results.notes(), paths, results.options.display_names)
