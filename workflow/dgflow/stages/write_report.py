"""Writes the report, and the summary that is shown at the end of a run."""

from dgflow.core.files import write_text
from dgflow.report.page import render_page, render_summary
from dgflow.report.results import Results
from dgflow.stages.task import Task


def run(task: Task) -> None:
    page, summary = task.outputs
    results = Results.read(task.settings, (path for path in task.inputs if path.suffix != ".png"))
    write_text(page, render_page(results, task.settings["outputs"], page.parent / "figures"))
    write_text(summary, render_summary(results))
