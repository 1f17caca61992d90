"""Lay out a run's progress in a terminal: a bar for each stage, and a line for each running job."""

from collections.abc import Mapping

from rich.console import Group, RenderableType
from rich.progress_bar import ProgressBar
from rich.table import Column, Table
from rich.text import Text

from dgflow.console.run_status import RunStatus
from dgflow.core.names import terminal_safe
from dgflow.core.progress import JobProgress
from dgflow.pipeline.forecast import Forecast

PADDING = (0, 2)
BAR_WIDTH = 24
JOB_BAR_WIDTH = 12


class ProgressBars:
    """Draws the jobs that a forecast follows, with the progress that they have reported."""

    def __init__(self, forecast: Forecast) -> None:
        self._forecast = forecast
        self._reports: dict[str, JobProgress] = {}

    def note(self, report: JobProgress) -> None:
        """Keep a job's latest report."""
        self._reports[report.job] = report

    def render(self, now: float) -> RenderableType:
        """Return the display at a time on the forecast's clock."""
        return draw_bars(RunStatus.of(self._forecast, now), self._reports)


def draw_bars(status: RunStatus, reports: Mapping[str, JobProgress]) -> RenderableType:
    """Return the display of a status and its jobs' reports. It is empty unless jobs remain."""
    if not status.time_line:
        return Group()
    time_line = Text(status.time_line, no_wrap=True, overflow="ellipsis")
    return Group(Text(), _stage_table(status), time_line, _job_table(status, reports))


def _stage_table(status: RunStatus) -> Table:
    table = Table.grid(Column(no_wrap=True), Column(), Column(justify="right"), padding=PADDING)
    for stage in status.stages:
        bar = ProgressBar(stage.n_planned, stage.n_finished, BAR_WIDTH)
        table.add_row(stage.name, bar, stage.progress)
    return table


def _job_table(status: RunStatus, reports: Mapping[str, JobProgress]) -> Table:
    """Return a row for each of the jobs that have run longest, and count any others."""
    # In a narrow terminal, only the first column gives way.
    table = Table.grid(Column(), Column(no_wrap=True), Column(no_wrap=True), padding=PADDING)
    for job in status.jobs:
        # Unlike a string, `Text` is never read as markup.
        name = Text(f"  {job.description}", no_wrap=True, overflow="ellipsis")
        report = reports.get(job.output)
        if report is None or not report.text:
            table.add_row(name, job.clock)
        elif report.total:
            bar = ProgressBar(report.total, report.done, JOB_BAR_WIDTH)
            table.add_row(name, Text(terminal_safe(report.text)), bar)
        else:
            table.add_row(name, Text(terminal_safe(report.text)))
    if status.n_more_jobs:
        table.add_row(f"  and {status.n_more_jobs:,} more")
    return table
