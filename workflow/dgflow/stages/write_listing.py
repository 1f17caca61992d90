"""Writes one tidy CSV."""

from dgflow.report.outputs import write_listing
from dgflow.report.results import Results
from dgflow.stages.task import Task


def run(task: Task) -> None:
    write_listing(task.settings["output"], Results.read(task.settings, task.inputs), task.output)
