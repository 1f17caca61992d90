"""Writes one table as CSV, Markdown and LaTeX."""

from dgflow.report.outputs import write_table
from dgflow.report.results import Results
from dgflow.stages.task import Task


def run(task: Task) -> None:
    write_table(task.settings["output"], Results.read(task.settings, task.inputs), task.outputs)
