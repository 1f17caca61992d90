"""The jobs that assemble the HTML report and the summary for the terminal."""

import json
import shlex
import textwrap
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from dgflow.core.errors import DgflowError
from dgflow.core.files import write_text
from dgflow.core.names import join_names
from dgflow.core.progress import terminal
from dgflow.inputs.cut_texts import describe_cut_texts
from dgflow.jobs.context import JobContext
from dgflow.jobs.index import Index
from dgflow.jobs.record import Provenance
from dgflow.jobs.runtime import RuntimeConfig
from dgflow.report.page import render_page
from dgflow.report.table import Entry, Number, Table
from dgflow.studies.shared.jobs import WRITERS, Presentation, ReportItem, ReportPartial
from dgflow.studies.shared.page_sections import arrange_items
from dgflow.studies.shared.paper_summary import PaperSummary, summarise_papers, terminal_lines
from dgflow.studies.shared.recommendation import Answer, ModelCard
from dgflow.studies.shared.results import AnyReportData, ReportData, StudyResults
from dgflow.studies.shared.tables import find_data_problems
from dgflow.studies.shared.writing import load_report_data, save_item

TERMINAL_WIDTH = 100
RECOMMENDATION_WIDTH = 80
"""The recommendation fits a terminal of the usual size, although a leaderboard may not."""

# The summary and the top of the report quote a few problems of the data. A table has them all.
MIN_PROBLEMS_QUOTED = 3
MAX_PROBLEMS_QUOTED = 6
MAX_PROBLEM_LENGTH = 300

MAX_FAILURE_MESSAGES = 4


def write_report(spec: Presentation, context: JobContext) -> None:
    """Write the report and the summary of a finished run."""
    page_path, summary_path = context.request.outputs
    results = load_report_data(spec, context)
    answers = _collect_answers(results)
    models = _collect_model_cards(results, context.runtime)
    feature_files = []
    for index_path in context.inputs("features"):
        feature_files += Index.read(index_path).files
    papers = summarise_papers(_split_by_study(results))

    folder = page_path.parent
    page = _render_report(results, answers, models, papers, spec.items, folder, feature_files)
    write_text(page_path, page)
    lines = _summary_lines(results, answers, models, papers)
    if cut_texts := describe_cut_texts(feature_files):
        lines += ["", *cut_texts]
    write_text(summary_path, "".join(f"{line}\n" for line in lines))


def report_partial(spec: ReportPartial, context: JobContext) -> None:
    """Write the tables, figures and report of the runs that have finished, into one folder."""
    units = []
    for planned_unit, run_files in zip(spec.units, spec.finished_runs, strict=True):
        manifest_index = spec.manifest_indexes.get(planned_unit.names.dataset)
        unit = StudyResults.of(planned_unit, run_files, spec.display_names, manifest_index)
        if unit.has_runs:
            units.append(unit)
    if not units:
        raise DgflowError("no run of this config has finished yet.")
    results = ReportData(units, spec, spec.manifests, spec.profiles, partial=True)

    folder = context.output
    items = [item for item in spec.items if results.only(item.units).units]
    for item in items:
        save_item(item, results, _item_paths(item, folder))

    answers = _collect_answers(results)
    models = _collect_model_cards(results, context.runtime)
    papers = summarise_papers(_split_by_study(results))
    page_path = folder / "report.html"
    write_text(page_path, _render_report(results, answers, models, papers, items, folder))
    n_finished = sum(len(run_files) for run_files in spec.finished_runs)
    terminal.write(f"Partial report, from {n_finished} of {spec.n_planned_runs} runs: {page_path}")


def _item_paths(item: ReportItem, folder: Path) -> list[Path]:
    """Return the paths of an item's files, with `folder` in place of `results`."""
    outputs = [pattern.format(**item.wildcards) for pattern in WRITERS[item.kind].OUTPUTS]
    return [folder / output.removeprefix("results/") for output in outputs]


# The report and the summary both say the following.


def _collect_answers(results: AnyReportData) -> list[Answer]:
    """Return the recommendations of the studies that make any."""
    answers: list[Answer] = []
    for study_results in _split_by_study(results):
        function_name = study_results.units[0].report_code.answers
        if function_name:
            answers += resolve_name(function_name)(study_results)
    return answers


def _collect_model_cards(results: AnyReportData, runtime: RuntimeConfig) -> list[ModelCard]:
    """Return the descriptions of the exported models, from the studies that give any."""
    cards: list[ModelCard] = []
    for study_results in _split_by_study(results):
        function_name = study_results.units[0].report_code.model_cards
        if function_name:
            cards += resolve_name(function_name)(study_results, runtime)
    return cards


def _split_by_study(results: AnyReportData) -> list[AnyReportData]:
    """Return the results of each study that has runs."""
    names_by_study = defaultdict(list)
    for unit in results.units:
        if unit.has_runs:
            names_by_study[unit.study].append(unit.names)
    return [results.only(names) for names in names_by_study.values()]


def _general_notes(results: AnyReportData) -> list[str]:
    """Return the notes on the runs, except those that the summary of the papers gives."""
    names = [unit.names for unit in results.units if not unit.report_code.narrative]
    return results.only(names).notes()


def _describe_failures(results: AnyReportData) -> list[str]:
    """Return a message for each of the first few units in which some training went wrong."""
    messages = []
    for unit in results.units:
        has_failed = unit.failures.any(axis=1)
        if not has_failed.any():
            continue
        flag_counts = unit.failures.sum()
        reasons = ", ".join(
            f"{count:,} {flag.replace('_', ' ')}" for flag, count in flag_counts.items() if count
        )
        method_counts = Counter(has_failed.index[has_failed])
        methods = join_names([unit.display_name(name) for name, _ in method_counts.most_common()])
        message = (
            f"{has_failed.sum():,} of {len(has_failed):,} runs failed in {unit.study} on "
            f"{unit.title} ({reasons}). This affects {methods}, and the table flagged_runs has "
            "the details."
        )
        if flag_counts["diverged"] or flag_counts["exploded"]:
            message += " A lower `lr` may help."
        messages.append(message)
    if len(messages) > MAX_FAILURE_MESSAGES:
        n_shown = MAX_FAILURE_MESSAGES - 1
        n_others = len(messages) - n_shown
        return [*messages[:n_shown], f"Runs also failed in {n_others} other sets of results."]
    return messages


def _quote_data_problems(results: AnyReportData) -> list[str]:
    """Return a few lines on the data: its warnings, and lesser problems if there is room."""
    problems = find_data_problems(results)
    warnings = [problem for problem in problems if problem.kind == "warning"]
    lesser_problems = [problem for problem in problems if problem.kind != "warning"]
    n_quoted = min(max(len(warnings), MIN_PROBLEMS_QUOTED), MAX_PROBLEMS_QUOTED)

    lines = []
    for problem in (warnings + lesser_problems)[:n_quoted]:
        line = f"{problem.dataset}, {problem.kind}: {problem.detail}"
        lines.append(textwrap.shorten(line, MAX_PROBLEM_LENGTH))
    if len(problems) > n_quoted:
        lines.append(f"And {len(problems) - n_quoted:,} more.")
    return lines


# The rest of this file lays out the summary, and then the report.


def _summary_lines(
    results: AnyReportData,
    answers: Sequence[Answer],
    models: Sequence[ModelCard],
    papers: PaperSummary | None,
) -> list[str]:
    """Return the text that is printed when a run ends. Any recommendations come first."""
    lines = []
    for answer, model in zip(answers, models, strict=True):
        lines += _recommendation_lines(answer, model)
    lines += _general_notes(results)
    for answer in answers:
        if lines[-1]:
            lines.append("")
        lines += [f"Leaderboard on {answer.title} ({answer.score_unit}):", answer.table.plain()]
        lines += [textwrap.fill(note, TERMINAL_WIDTH) for note in answer.table.notes]
    if papers:
        if lines:
            lines.append("")
        lines += terminal_lines(papers, TERMINAL_WIDTH)
    for message in _describe_failures(results):
        lines += ["", textwrap.fill(message, TERMINAL_WIDTH)]
    problems = _quote_data_problems(results)
    if problems:
        lines += ["", "About the data (see the table data_problems):"]
        lines += [f"  {problem}" for problem in problems]
    return lines


def _recommendation_lines(answer: Answer, model: ModelCard) -> list[str]:
    """Return which model to use, what to expect of it, where it is, and how to use it."""
    command = shlex.join(["dgflow", "predict", model.path, model.example_input])
    return [
        f"Recommendation for {answer.title}:",
        textwrap.fill(answer.sentence, RECOMMENDATION_WIDTH),
        textwrap.fill(answer.details, RECOMMENDATION_WIDTH),
        "",
        f"Model: {model.path}",
        textwrap.fill(f"{model.sentences[0]} {model.interval}", RECOMMENDATION_WIDTH),
        f"To label your own data, put its path in place of {model.example_input}:",
        f"  {command} > labels.csv",
        "",
    ]


def _render_report(
    results: AnyReportData,
    answers: Sequence[Answer],
    models: Sequence[ModelCard],
    papers: PaperSummary | None,
    items: Sequence[ReportItem],
    folder: Path,
    feature_files: Sequence[Path] = (),
) -> str:
    """Return the report's HTML. Its figures must already be saved in `folder / "figures"`."""
    contents = arrange_items(items, results, folder)
    answer_blocks = []
    model_blocks = []
    for dataset in dict.fromkeys(answer.dataset for answer in answers):
        dataset_answers = [answer for answer in answers if answer.dataset == dataset]
        dataset_models = [model for model in models if model.dataset == dataset]
        answer_blocks.append((dataset_answers, contents.top_items[dataset]))
        model_blocks.append((dataset_models, contents.model_items[dataset]))

    notes = _describe_failures(results) + _general_notes(results)
    notes += describe_cut_texts(feature_files)
    compute, versions = _summarise_provenance(results, feature_files)
    return render_page(
        answers=answer_blocks,
        models=model_blocks,
        warnings=_quote_data_problems(results),
        notes=notes,
        summary=papers,
        effects=contents.top_items[""],
        sections=contents.sections,
        settings=[(unit, _format_settings(unit)) for unit in results.units],
        compute=compute,
        versions=versions,
    )


def _format_settings(unit: StudyResults[Any]) -> dict[str, str]:
    return {key: json.dumps(value, ensure_ascii=False) for key, value in unit.raw_settings.items()}


def _summarise_provenance(
    results: AnyReportData, feature_files: Sequence[Path]
) -> tuple[Table, dict[str, str]]:
    """Return a table of the time that each kind of job took, and the versions of each library."""
    files = [file for manifest_files in results.manifests.values() for file in manifest_files]
    files += [file for unit in results.units for file in unit.files]
    files += feature_files

    durations = defaultdict(list)
    versions = defaultdict(set)
    for file in files:
        provenance = Provenance.read(file)
        durations[provenance.kind, provenance.device].append(provenance.seconds)
        for library, version in provenance.versions.items():
            versions[library].add(version)

    rows: list[list[Entry]] = []
    for (kind, device), seconds in durations.items():
        n_jobs = Number(len(seconds), form=".0f")
        minutes = Number(sum(seconds) / 60)
        rows.append([kind.replace("_", " "), device, n_jobs, minutes])
    table = Table("Compute", caption="", columns=["Job", "Device", "Jobs", "Minutes"], rows=rows)
    version_texts = {name: " and ".join(sorted(versions[name])) for name in sorted(versions)}
    return table, version_texts
