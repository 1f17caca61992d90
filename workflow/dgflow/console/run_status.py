"""Put a run's progress into words and counts, which a terminal or a notebook can then draw."""

import json
from collections import Counter
from datetime import timedelta
from pathlib import PurePosixPath
from typing import NamedTuple, Self

from dgflow.console.printing import format_rough_duration
from dgflow.core.names import terminal_safe
from dgflow.jobs.job import Job
from dgflow.pipeline.forecast import Forecast

STAGE_BY_FOLDER = {
    "downloads": "Download",
    "weights": "Download",
    "manifests": "Read the data",
    "features": "Extract features",
    "subsets": "Extract features",
    "profiles": "Extract features",
    "runs": "Train and test",
    "models": "Save the model",
    "predictions": "Write the report",
    "tables": "Write the report",
    "figures": "Write the report",
    "report.html": "Write the report",
    "partial": "Write the report",
}
"""A job's stage follows from the folder of `results/` that it writes to. They are in order."""
MAX_JOBS_SHOWN = 6


class Stage(NamedTuple):
    """The jobs of one stage of a run, such as training."""

    name: str
    n_finished: int
    n_planned: int

    @property
    def progress(self) -> str:
        """The two numbers in words, such as "3/12 jobs"."""
        return f"{self.n_finished:,}/{self.n_planned:,} jobs"


class RunningJob(NamedTuple):
    """A running job's first output, what it is doing, and how long it has run."""

    output: str
    description: str
    clock: str


class RunStatus(NamedTuple):
    """A run's progress at one moment.

    Attributes
    ----------
    stages : list of Stage
        The stages that have any jobs, in order.
    time_line : str
        A sentence about the time taken and the time left. It is empty unless jobs remain.
    jobs : list of RunningJob
        The jobs that have run longest.
    n_more_jobs : int
        The number of other running jobs.
    """

    stages: list[Stage]
    time_line: str
    jobs: list[RunningJob]
    n_more_jobs: int

    @classmethod
    def of(cls, forecast: Forecast, now: float) -> Self:
        """Return the status of the jobs that a forecast follows, at a time on its clock."""
        n_planned = _count_by_stage(forecast.planned_by_folder)
        n_finished = _count_by_stage(forecast.finished_by_folder)
        stages = [
            Stage(name, n_finished[name], total) for name, total in n_planned.items() if total
        ]

        running = forecast.running_seconds(now)
        jobs = [
            RunningJob(job.output, terminal_safe(_describe_job(job)), _format_clock(running[job]))
            for job in list(running)[:MAX_JOBS_SHOWN]
        ]
        time_line = _describe_time(forecast, now) if forecast.has_unfinished_jobs else ""
        return cls(stages, time_line, jobs, n_more_jobs=len(running) - len(jobs))

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Return the status that `json.dumps` turned into this text."""
        stages, time_line, jobs, n_more_jobs = json.loads(text)
        stages = [Stage(*stage) for stage in stages]
        return cls(stages, time_line, [RunningJob(*job) for job in jobs], n_more_jobs)


def _describe_time(forecast: Forecast, now: float) -> str:
    line = f"{_format_clock(forecast.seconds_passed(now))} so far"
    if seconds_left := forecast.seconds_left(now):
        line += f", about {format_rough_duration(seconds_left)} left"
    return f"{line}. Running now:"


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
