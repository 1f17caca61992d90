"""Writes listings, tables, figures, predictions and the report."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np
import pyarrow as pa

from dgflow.core.errors import DgflowError
from dgflow.core.files import write_text
from dgflow.core.parquet import write_parquet
from dgflow.core.progress import terminal
from dgflow.data.corpus import Corpus
from dgflow.jobs.index import Index
from dgflow.jobs.record import Provenance, Record
from dgflow.jobs.task import Task
from dgflow.report.page import Item, render_page
from dgflow.report.table import Entry, Number, Table, listing_csv
from dgflow.studies.shared.findings import Findings, Results
from dgflow.studies.shared.jobs import (
    WRITERS,
    Exhibit,
    ExportPredictions,
    Presentation,
    ReportPartial,
)
from dgflow.studies.shared.verdicts import judged, scope

AnyResults = Results[Findings[Any]]


def write_exhibit(spec: Presentation, task: Task) -> None:
    _write(spec.exhibits[0], _results(spec, task), task.order.outputs)


def export_predictions(spec: ExportPredictions, task: Task) -> None:
    cell = Findings.of(spec.cell, Index.read(task.input("runs")).files)
    corpus = Corpus.read(Index.read(task.input("manifests")).by_domain)
    # A diverged network's class is −1, which picks the empty name at the end.
    classes = np.array([*corpus.classes, ""])

    def chunks() -> Iterator[pa.Table]:
        for found in cell.predictions():
            roles = ("held_out", "seed", "algorithm", "batches", "selection")
            names = {role: pa.repeat(getattr(found, role), len(found.rows)) for role in roles}
            labels = {"label": classes[found.labels], "predicted": classes[found.predicted]}
            yield pa.table({**names, "id": corpus.id[found.rows], **labels})

    write_parquet(task.output, task.header(Record()), chunks())


def write_report(spec: Presentation, task: Task) -> None:
    results, (page, summary) = _results(spec, task), task.order.outputs
    features = [file for index in task.inputs("features") for file in Index.read(index).files]
    write_text(page, _page(results, spec.exhibits, page.parent, features))
    lines = [f"  {c.study} on {c.title}: {text}" for c in results.cells if (text := c.headline())]
    if lines:
        counts = judged(results).verdict.value_counts()
        claims = "Claims: " + ", ".join(f"{count} {name}" for name, count in counts.items())
        lines = ["Held-out accuracy (%):", *lines, claims]
    write_text(summary, "".join(f"{line}\n" for line in (*lines, *results.notes())))


def report_partial(spec: ReportPartial, task: Task) -> None:
    cells = [Findings.of(*pair) for pair in zip(spec.cells, spec.finished, strict=True) if pair[1]]
    if not cells:
        raise DgflowError("no run of this config has finished yet.")
    results, page = Results(cells, spec, spec.manifests, partial=True), task.output / "report.html"
    exhibits = [exhibit for exhibit in spec.exhibits if results.only(exhibit.cells).cells]
    for exhibit in exhibits:
        paths = (p.format_map({exhibit.kind: exhibit.name}) for p in WRITERS[exhibit.kind].OUTPUTS)
        _write(exhibit, results, [task.output / path.removeprefix("results/") for path in paths])
    write_text(page, _page(results, exhibits, task.output))
    done = sum(map(len, spec.finished))
    terminal.write(f"Partial report, from {done} of {spec.planned} runs: {page}")


def _results(spec: Presentation, task: Task) -> AnyResults:
    runs, manifests = ([Index.read(i).files for i in task.inputs(n)] for n in ("runs", "manifests"))
    cells = [Findings.of(*pair) for pair in zip(spec.cells, runs, strict=True)]
    return Results(cells, spec, dict(zip(spec.data_notes, manifests, strict=True)))


def _write(exhibit: Exhibit, results: AnyResults, paths: Sequence[Path]) -> None:
    results = results.only(exhibit.cells)
    made = resolve_name(exhibit.function)(results)
    if exhibit.kind == "figure":
        from dgflow.report.style import save

        save(made, results.notes(), paths)
    elif exhibit.kind == "listing":
        write_text(paths[0], listing_csv(made.assign(partial=True) if results.partial else made))
    else:
        # A file stands alone, so it repeats the notes that the report gives once.
        table = replace(made, notes=[*made.notes, *results.notes()], shows_n=results.partial)
        for path, text in zip(paths, (table.csv(), table.markdown(), table.latex()), strict=True):
            write_text(path, text)


def _place_in_section(exhibit: Exhibit) -> tuple[object, ...]:
    return exhibit.in_report == "folded", exhibit.per_dataset, exhibit.kind, exhibit.name


def _page(
    results: AnyResults, exhibits: Sequence[Exhibit], folder: Path, features: Sequence[Path] = ()
) -> str:
    sections: dict[str, list[Item]] = {exhibit.section: [] for exhibit in exhibits}
    for shown in sorted(exhibits, key=_place_in_section):
        own, folded = results.only(shown.cells), shown.in_report == "folded"
        if shown.kind == "figure":
            title = shown.title + (f" ({own.dataset})" if shown.per_dataset else "")
            png = (folder / "figures" / f"{shown.name}.png").read_bytes()
            sections[shown.section].append(Item(shown.name, title, shown.caption, folded, png=png))
        elif shown.kind == "table" and shown.in_report != "no":
            table = replace(resolve_name(shown.function)(own), shows_n=results.partial)
            item = Item(shown.name, table.title, table.legend, folded, table)
            sections[shown.section].append(item)

    seconds: dict[tuple[str, str], list[float]] = defaultdict(list)
    versions: dict[str, set[str]] = defaultdict(set)
    files = [*results.manifests.values(), *(cell.files for cell in results.cells), features]
    for made in (Provenance.read(file) for each in files for file in each):
        seconds[made.kind.replace("_", " "), made.device].append(made.seconds)
        for library, version in made.versions.items():
            versions[library].add(version)
    compute: list[list[Entry]] = [
        [*job, Number(len(each), form=".0f"), Number(sum(each) / 60)]
        for job, each in seconds.items()
    ]
    claims = judged(results).groupby(["dataset", "backbone"])
    return render_page(
        notes=results.notes(),
        verdicts=[(key, rows.to_dict("records")) for key, rows in claims],
        scope=scope(results),
        sections={title: items for title, items in sections.items() if items},
        settings=[
            (cell, {k: json.dumps(v, ensure_ascii=False) for k, v in vars(cell.settings).items()})
            for cell in results.cells
        ],
        compute=Table("Compute", "", ["Job", "Device", "Jobs", "Minutes"], compute),
        versions={
            library: " and ".join(sorted(seen)) for library, seen in sorted(versions.items())
        },
    )
