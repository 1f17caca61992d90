"""Draws one figure as PDF and PNG."""

from dgflow.report.results import Results
from dgflow.report.style import write_figure
from dgflow.stages.task import Task


def run(task: Task) -> None:
    write_figure(task.settings["output"], Results.read(task.settings, task.inputs), task.outputs)
