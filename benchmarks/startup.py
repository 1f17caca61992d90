"""The cost of Snakemake calls that run no job, each as the median of three."""

import re
from pathlib import Path

import numpy as np

from benchmarks.harness import (
    CHECKOUT,
    RealData,
    Rows,
    gaussian_classes,
    make_config,
    measure,
    project,
    require,
    snakemake,
    snakemake_command,
)
from dgflow.core.timing import median_seconds

COLUMNS = ("Call", "Time (s)", "Peak memory (MB)")
DOMAIN_COUNTS = (12, 120)
ROWS_PER_DOMAIN = 30
REPEATS = 3


def run(test_data: RealData) -> Rows:
    """Yield the costs of dry runs, and of a run that finds nothing to do."""
    for n_domains in DOMAIN_COUNTS:
        yield measure_planning(n_domains)

    preset = CHECKOUT / "workflow" / "presets" / "paper.yaml"
    with project({}) as folder:
        seconds = time_snakemake(folder, "--dry-run", "--configfile", str(preset))
    yield ["dry run of `paper.yaml`, with no data", f"{seconds:.1f}", "–"]

    # This uses the checkout's own results, so that `make run` need not be repeated.
    snakemake(CHECKOUT, cores=2)
    require("Nothing to be done" in snakemake(CHECKOUT), "a second run did something")
    yield ["nothing to do, default config", f"{time_snakemake(CHECKOUT):.1f}", "–"]


def measure_planning(n_domains: int) -> list[str]:
    """Return the cost of a dry run of three studies at their defaults, on synthetic features."""
    x, y = gaussian_classes(ROWS_PER_DOMAIN * n_domains, n_features=8, n_classes=3, separation=1)
    with project(make_config("data.npz", "linear", "complexity", "variance")) as folder:
        np.savez(folder / "data.npz", X=x, label=y, domain=np.arange(len(y)) % n_domains)
        runs = [measure(snakemake_command("--dry-run"), folder) for _ in range(REPEATS)]
    median_run = sorted(runs, key=lambda run: run.cpu_seconds)[REPEATS // 2]
    # Snakemake's table of jobs ends with their total.
    n_jobs = int(re.findall(r"^total +(\d+)", median_run.stdout, re.MULTILINE)[-1])
    return [
        f"dry run, {n_domains} domains, {n_jobs:,} jobs (CPU time)",
        f"{median_run.cpu_seconds:.1f}",
        f"{median_run.peak_mb:.0f}",
    ]


def time_snakemake(folder: Path, *arguments: str) -> float:
    """Return the median wall-clock seconds of a call of Snakemake."""
    return median_seconds(lambda: snakemake(folder, *arguments), REPEATS)
