"""Writes listings, tables and figures."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from dgflow.core.files import write_text
from dgflow.jobs.index import Index
from dgflow.jobs.task import Task
from dgflow.report.table import Table, listing_csv
from dgflow.studies.shared.findings import Findings, Results
from dgflow.studies.shared.jobs import Exhibit, Presentation

AnyResults = Results[Findings[Any]]


def write_exhibit(spec: Presentation, task: Task) -> None:
    write(spec.exhibits[0], results_of(spec, task), task.order.outputs)


def results_of(spec: Presentation, task: Task) -> AnyResults:
    runs, manifests = ([Index.read(i).files for i in task.inputs(n)] for n in ("runs", "manifests"))
    cells = [Findings.of(*pair, spec.display_names) for pair in zip(spec.cells, runs, strict=True)]
    return Results(cells, spec, dict(zip(spec.data_notes, manifests, strict=True)))


def table_of(exhibit: Exhibit, results: AnyResults) -> Table:
    table = resolve_name(exhibit.function)(results.only(exhibit.cells))
    return replace(table.renamed(results.options.display_names), shows_n=results.partial)


def write(exhibit: Exhibit, results: AnyResults, paths: Sequence[Path]) -> None:
    results = results.only(exhibit.cells)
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
