"""What the report and the terminal's summary say, the answer first."""

import json
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from dgflow.core.errors import DgflowError
from dgflow.core.files import write_text
from dgflow.core.names import listed
from dgflow.core.progress import terminal
from dgflow.jobs.context import JobContext
from dgflow.jobs.index import Index
from dgflow.jobs.record import Provenance
from dgflow.jobs.runtime import RuntimeConfig
from dgflow.report.page import Item, render_page
from dgflow.report.table import Entry, Number, Table
from dgflow.studies.shared.jobs import WRITERS, Presentation, ReportItem, ReportPartial
from dgflow.studies.shared.results import Answer, ModelCard, ReportData, StudyResults
from dgflow.studies.shared.tables import data_problems
from dgflow.studies.shared.verdicts import judged, scope
from dgflow.studies.shared.writing import AnyReportData, results_of, table_of, write

FEWEST_REMARKS, MOST_REMARKS = 3, 6
TERMINAL_WIDTH = 100


def write_report(spec: Presentation, context: JobContext) -> None:
    results, (page, summary) = results_of(spec, context), context.request.outputs
    features = [file for index in context.inputs("features") for file in Index.read(index).files]
    answers, models = _answers(results), _models(results, context.runtime)
    write_text(page, _page(results, answers, models, spec.exhibits, page.parent, features))
    write_text(summary, "".join(f"{line}\n" for line in _summary(results, answers, models)))


def report_partial(spec: ReportPartial, context: JobContext) -> None:
    pairs = zip(spec.units, spec.finished, strict=True)
    every = (StudyResults.of(unit, files, spec.display_names) for unit, files in pairs)
    if not (units := [unit for unit in every if unit.has_runs]):
        raise DgflowError("no run of this config has finished yet.")
    results, page = (
        ReportData(units, spec, spec.manifests, partial=True),
        context.output / "report.html",
    )
    exhibits = [exhibit for exhibit in spec.exhibits if results.only(exhibit.units).units]
    for exhibit in exhibits:
        paths = (p.format_map({exhibit.kind: exhibit.name}) for p in WRITERS[exhibit.kind].OUTPUTS)
        write(exhibit, results, [context.output / path.removeprefix("results/") for path in paths])
    models = _models(results, context.runtime)
    write_text(page, _page(results, _answers(results), models, exhibits, context.output))
    done = sum(map(len, spec.finished))
    terminal.write(f"Partial report, from {done} of {spec.planned} runs: {page}")


def _answers(results: AnyReportData) -> list[Answer]:
    return list(_from_each_study(results, "answers"))


def _models(results: AnyReportData, site: RuntimeConfig) -> list[ModelCard]:
    return list(_from_each_study(results, "model_cards", site))


def _from_each_study(results: AnyReportData, name: str, *more: object) -> Iterator[Any]:
    for study, code in {unit.study: unit.report_code for unit in results.units}.items():
        if function := getattr(code, name):
            own = results.only([unit.names for unit in results.units if unit.study == study])
            yield from resolve_name(function)(own, *more)


def _summary(
    results: AnyReportData, answers: Sequence[Answer], models: Sequence[ModelCard]
) -> Iterator[str]:
    if lines := [
        f"  {c.study} on {c.title}: {text}" for c in results.units if (text := c.headline())
    ]:
        counts = judged(results).verdict.value_counts()
        yield from ("Held-out accuracy (%):", *lines)
        yield "Claims: " + ", ".join(f"{count} {name}" for name, count in counts.items())
    yield from results.notes()
    for answer in answers:
        yield from ("", f"Leaderboard on {answer.title} (%):", answer.table.plain(), "")
        yield from (answer.sentence, textwrap.fill(answer.details, TERMINAL_WIDTH))
    for model in models:
        yield from ("", f"Model: {model.path}", textwrap.fill(model.expectation, TERMINAL_WIDTH))
    for line in _failures(results):
        yield from ("", textwrap.fill(line, TERMINAL_WIDTH))
    if warnings := _warnings(results):
        yield from ("", "About the data (see the table data_problems):")
        yield from (f"  {line}" for line in warnings)


def _failures(results: AnyReportData) -> Iterator[str]:
    """A sentence for each unit in which training went wrong."""
    for unit in results.units:
        failed, counts = unit.failures.any(axis=1), unit.failures.sum()
        if failed.any():
            kinds = ", ".join(f"{n:,} {flag.replace('_', ' ')}" for flag, n in counts.items() if n)
            by_method = Counter(failed.index[failed]).most_common()
            names = listed([unit.shown(name) for name, _ in by_method])
            advice = " A lower `lr` may help." * bool(counts.diverged or counts.exploded)
            yield (
                f"{failed.sum():,} of {len(failed):,} runs failed in {unit.study} on {unit.title} "
                f"({kinds}). They are of {names}; see the table flagged_runs.{advice}"
            )


def _warnings(results: AnyReportData) -> list[str]:
    """Every warning about the data, and then as many lesser remarks as there is room for."""
    rows = sorted(data_problems(results).rows, key=lambda row: row[1] != "warning")
    shown = min(max(sum(row[1] == "warning" for row in rows), FEWEST_REMARKS), MOST_REMARKS)
    lines = [textwrap.shorten(f"{row[0]}, {row[1]}: {row[2]}", 300) for row in rows[:shown]]
    return lines + [f"And {len(rows) - shown:,} more."] * (len(rows) > shown)


def _place(exhibit: ReportItem) -> tuple[object, ...]:
    kind = "" if exhibit.in_report == "model" else exhibit.kind
    return exhibit.in_report == "folded", exhibit.per_dataset, kind, exhibit.name


def _item(exhibit: ReportItem, results: AnyReportData, folder: Path) -> Item | None:
    folded, image = exhibit.in_report == "folded", folder / "figures" / f"{exhibit.name}.png"
    if exhibit.kind == "table" and exhibit.in_report != "no":
        table = table_of(exhibit, results)
        return Item(exhibit.name, table.title, table.legend, folded, table)
    if exhibit.kind == "figure" and image.exists():
        of = f" ({results.only(exhibit.units).dataset_title})" if exhibit.per_dataset else ""
        return Item(
            exhibit.name, exhibit.title + of, exhibit.caption, folded, png=image.read_bytes()
        )
    return None


def _page(
    results: AnyReportData,
    answers: Sequence[Answer],
    models: Sequence[ModelCard],
    exhibits: Sequence[ReportItem],
    folder: Path,
    features: Sequence[Path] = (),
) -> str:
    sections: dict[str, list[Item]] = {exhibit.section: [] for exhibit in exhibits}
    placed: dict[tuple[str, str], list[Item]] = defaultdict(list)
    for exhibit in sorted(exhibits, key=_place):
        if item := _item(exhibit, results, folder):
            dataset = exhibit.units[0].dataset if exhibit.per_dataset else ""
            has_place = exhibit.in_report in ("first", "model")
            own = placed[exhibit.in_report, dataset] if has_place else sections[exhibit.section]
            own.append(item)
    datasets = dict.fromkeys(answer.dataset for answer in answers)
    compute, versions = _provenance(results, features)
    return render_page(
        answers=[([a for a in answers if a.dataset == d], placed["first", d]) for d in datasets],
        models=[([m for m in models if m.dataset == d], placed["model", d]) for d in datasets],
        warnings=_warnings(results),
        notes=[*_failures(results), *results.notes()],
        effects=placed["first", ""],
        claims=[(results.title_of(row), row) for row in judged(results).itertuples()],
        scope=scope(results),
        sections={title: items for title, items in sections.items() if items},
        settings=[
            (unit, {k: json.dumps(v, ensure_ascii=False) for k, v in unit.written_settings.items()})
            for unit in results.units
        ],
        compute=compute,
        versions=versions,
    )


def _provenance(results: AnyReportData, features: Sequence[Path]) -> tuple[Table, dict[str, str]]:
    """The time that each kind of job took, and each library's versions."""
    seconds: dict[tuple[str, str], list[float]] = defaultdict(list)
    versions: dict[str, set[str]] = defaultdict(set)
    files = [*results.manifests.values(), *(unit.files for unit in results.units), features]
    for made in (Provenance.read(file) for each in files for file in each):
        seconds[made.kind.replace("_", " "), made.device].append(made.seconds)
        for library, version in made.versions.items():
            versions[library].add(version)
    rows: list[list[Entry]] = [
        [*job, Number(len(each), form=".0f"), Number(sum(each) / 60)]
        for job, each in seconds.items()
    ]
    in_words = {library: " and ".join(sorted(seen)) for library, seen in sorted(versions.items())}
    return Table("Compute", "", ["Job", "Device", "Jobs", "Minutes"], rows), in_words
