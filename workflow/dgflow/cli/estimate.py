"""`dgflow estimate` prints the jobs, time and disk space that a run still needs."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from snakemake.utils import available_cpu_count

from dgflow.api.project import require_config
from dgflow.console.printing import HOUR, MINUTE
from dgflow.core.gpus import SHARES_OF_A_CARD, visible_cards
from dgflow.core.names import format_count, join_names
from dgflow.estimate.needs import JobEstimate, RunEstimator
from dgflow.estimate.remaining import leaves_workers_idle, may_download
from dgflow.estimate.timings import measure_effective_cores
from dgflow.jobs.device import available_device
from dgflow.jobs.job import Job
from dgflow.pipeline.config import load_config

# The quickest experiments beyond this number share one row, so that the table fits on a screen.
MAX_ROWS = 14


class Machine(NamedTuple):
    """The hardware that the jobs of a run share, and the cores that a backbone's job holds."""

    effective_cores: float
    n_gpus: int
    workers: int

    def wall_seconds(self, estimates: Sequence[JobEstimate]) -> float:
        """Return how long these jobs take when as many run at once as the machine allows."""
        return sum(estimate.seconds / self._jobs_at_once(estimate) for estimate in estimates)

    def _jobs_at_once(self, estimate: JobEstimate) -> float:
        if estimate.is_on_gpu:
            jobs_per_gpu = SHARES_OF_A_CARD if estimate.job.cost.can_share_gpu else 1
            return min(self.effective_cores, self.n_gpus * jobs_per_gpu)
        if leaves_workers_idle(estimate.job):
            return max(1, self.effective_cores / self.workers)
        return self.effective_cores


def estimate(config_files: Sequence[Path], cores: int | None) -> int:
    """Print the cost of each experiment on this machine, and return the exit status.

    Parameters
    ----------
    config_files : sequence of Path
        The files given with `--configfile`. Without any, the folder must have a config.yaml.
    cores : int or None
        The number of cores that the run will have. None means all of them.
    """
    if not config_files:
        require_config()
    config = load_config(config_files)
    device = available_device(config.device, "the config says `device: cuda`")
    estimates = RunEstimator(config, device).estimate_jobs()
    if not estimates:
        print("Nothing to be done.")
        return 0

    n_cores = cores or available_cpu_count()
    n_gpus = len(visible_cards()) if device.type == "cuda" else 0
    _print_table(estimates, Machine(measure_effective_cores(n_cores), n_gpus, config.workers))

    hardware = format_count(n_cores, "core")
    if n_gpus:
        hardware += f" and {format_count(n_gpus, 'GPU')}"
    print(f"\nThese times are for {hardware}, based on a short benchmark of this machine.")

    downloads = [estimate.job.names for estimate in estimates if may_download(estimate.job)]
    if downloads:
        downloaded = [names.dataset or names.backbone for names in downloads]
        print(f"They do not include any time to download {join_names(downloaded)}.")
    return 0


def _print_table(estimates: list[JobEstimate], machine: Machine) -> None:
    """Print the number of jobs, the time and the disk space of each experiment, and the total."""
    rows = _group_into_rows(estimates, machine)
    width = max(len(title) for title in [*rows, "Experiment"])
    print(f"{'Experiment':<{width}}{'Jobs':>9}{'Time':>12}{'Disk':>11}")
    for title, row in [*rows.items(), ("Total", estimates)]:
        duration = _format_duration(machine.wall_seconds(row))
        disk = _format_size(sum(estimate.job.cost.disk_mb for estimate in row))
        print(f"{title:<{width}}{len(row):>9,}{duration:>12}{disk:>11}")


def _group_into_rows(
    estimates: list[JobEstimate], machine: Machine
) -> dict[str, list[JobEstimate]]:
    """Return the jobs of each row of the table, keyed by the row's title."""
    rows = defaultdict(list)
    for estimate in estimates:
        rows[_row_title(estimate.job)].append(estimate)

    slowest_first = sorted(rows, key=lambda title: machine.wall_seconds(rows[title]), reverse=True)
    overflow = slowest_first[MAX_ROWS:]
    if len(overflow) > 1:
        others = []
        for title in overflow:
            others += rows.pop(title)
        rows[f"{len(overflow)} others"] = others
    return rows


def _row_title(job: Job) -> str:
    if job.names.experiment:
        return job.names.experiment
    if job.names.dataset or job.names.backbone:
        return "data and features"
    return "tables and report"


def _format_duration(seconds: float) -> str:
    if seconds < MINUTE:
        return f"{max(1, seconds):.0f} s"
    if seconds < HOUR:
        return f"{seconds / MINUTE:.1f} min"
    if seconds < 100 * HOUR:
        return f"{seconds / HOUR:.1f} h"
    return f"{seconds / HOUR:,.0f} h"


def _format_size(megabytes: float) -> str:
    if megabytes < 1000:
        return f"{max(1, megabytes):.0f} MB"
    return f"{megabytes / 1000:,.1f} GB"
