"""Lay out a run's progress: a bar for each stage, and a line for each job that is running."""

from collections import Counter
from datetime import timedelta
from pathlib import PurePosixPath

from rich.console import Group, RenderableType
from rich.progress_bar import ProgressBar
from rich.table import Column, Table
from rich.text import Text

from dgflow.console.printing import format_rough_duration, printable
from dgflow.core.progress import JobProgress
from dgflow.jobs.job import Job
from dgflow.pipeline.forecast import Forecast

STAGE_BY_FOLDER = {
    "downloads": "Download",
    "weights": "Download",
    "manifests": "Read the data",
    "features": "Extract features",
    "subsets": "Extract features",
    "runs": "Train and test",
    "models": "Save the model",
    "predictions": "Write the report",
    "tables": "Write the report",
    "figures": "Write the report",
    "report.html": "Write the report",
    "partial": "Write the report",
}
"""A job's stage follows from the folder of `results/` that it writes to. They are in order."""
PADDING = (0, 2)
BAR_WIDTH = 24
JOB_BAR_WIDTH = 12
MAX_JOBS_SHOWN = 6


class ProgressBars:
    """Draws the jobs that a forecast follows, with the progress that they have reported."""

    def __init__(self, forecast: Forecast) -> None:
        self._forecast = forecast
        self._reports: dict[str, JobProgress] = {}

    def note(self, report: JobProgress) -> None:
        """Keep a job's latest report."""
        self._reports[report.job] = report

    def render(self, now: float) -> RenderableType:
        """Return the display at a time on the forecast's clock. It is empty unless jobs remain."""
        if not self._forecast.has_unfinished_jobs:
            return Group()
        return Group(Text(), self._stage_table(), self._time_line(now), self._job_table(now))

    def _stage_table(self) -> Table:
        n_planned = _count_by_stage(self._forecast.planned_by_folder)
        n_finished = _count_by_stage(self._forecast.finished_by_folder)
        table = Table.grid(Column(no_wrap=True), Column(), Column(justify="right"), padding=PADDING)
        for stage in dict.fromkeys(STAGE_BY_FOLDER.values()):
            if n_planned[stage]:
                bar = ProgressBar(n_planned[stage], n_finished[stage], BAR_WIDTH)
                table.add_row(stage, bar, f"{n_finished[stage]:,}/{n_planned[stage]:,} jobs")
        return table

    def _time_line(self, now: float) -> Text:
        line = f"{_format_clock(self._forecast.seconds_passed(now))} so far"
        if seconds_left := self._forecast.seconds_left(now):
            line += f", about {format_rough_duration(seconds_left)} left"
        return Text(f"{line}. Running now:", no_wrap=True, overflow="ellipsis")

    def _job_table(self, now: float) -> Table:
        """Return a row for each of the jobs that have run longest, and count any others."""
        # In a narrow terminal, only the first column gives way.
        table = Table.grid(Column(), Column(no_wrap=True), Column(no_wrap=True), padding=PADDING)
        running = self._forecast.running_seconds(now)
        for job in list(running)[:MAX_JOBS_SHOWN]:
            # Unlike a string, `Text` is never read as markup.
            name = Text(f"  {printable(_describe_job(job))}", no_wrap=True, overflow="ellipsis")
            report = self._reports.get(job.output)
            if report is None or not report.text:
                table.add_row(name, _format_clock(running[job]))
            elif report.total:
                bar = ProgressBar(report.total, report.done, JOB_BAR_WIDTH)
                table.add_row(name, Text(printable(report.text)), bar)
            else:
                table.add_row(name, Text(printable(report.text)))
        if len(running) > MAX_JOBS_SHOWN:
            table.add_row(f"  and {len(running) - MAX_JOBS_SHOWN:,} more")
        return table


def _count_by_stage(count_by_folder: dict[str, int]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for folder, stage in STAGE_BY_FOLDER.items():
        counts[stage] += count_by_folder.get(folder, 0)
    return counts


def _describe_job(job: Job) -> str:
    """Return what a job is doing, from its names and the path of its output."""
    dataset = job.names.dataset
    backbone = job.names.backbone
    match PurePosixPath(job.output).with_suffix("").parts:
        case ["results", "downloads" | "weights", _]:
            return f"Fetching {dataset or backbone}"
        case ["results", "indexes", "manifests", _]:
            return f"Reading {dataset}"
        case ["results", "features", _, _, domain] if job.inputs.get("weights"):
            return f"Running {backbone} on {domain}"
        case ["results", "features", _, _, domain]:
            return f"Storing the features of {domain}"
        case ["results", "runs", _, _, _, split, seed, file_name, *_]:
            method, _, _ = file_name.partition(".")
            method = "linear" if method == "svc" else method
            features = dataset if backbone == "raw" else backbone
            return f"Training {method} on {features} ({split}, seed {seed.removeprefix('seed')})"
        case ["results", "models", _, _, "recommended"]:
            return f"Training the final model on all of {dataset}"
        case _:
            return f"Writing {job.output}"


def _format_clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
