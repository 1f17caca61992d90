"""The cost of a dry run, which is that of starting Snakemake and planning every job."""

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
    snakemake_command,
)

COLUMNS = ("Config", "Jobs", "CPU time (s)", "Peak memory (MB)")
DOMAIN_COUNTS = (12, 120)
ROWS_PER_DOMAIN = 30
REPEATS = 3


def run(test_data: RealData) -> Rows:
    """Yield a row for each number of synthetic domains, and one for the papers' experiments."""
    for n_domains in DOMAIN_COUNTS:
        n_rows = ROWS_PER_DOMAIN * n_domains
        x, y = gaussian_classes(n_rows, n_features=8, n_classes=3, separation=1)
        with project(make_config("data.npz", "linear", "complexity", "variance")) as folder:
            np.savez(folder / "data.npz", X=x, label=y, domain=np.arange(n_rows) % n_domains)
            yield [f"three studies on {n_domains} synthetic domains", *measure_dry_run(folder)]

    preset = CHECKOUT / "workflow" / "presets" / "paper.yaml"
    with project({}) as folder:
        yield ["the preset `paper`", *measure_dry_run(folder, "--configfile", str(preset))]


def measure_dry_run(folder: Path, *arguments: str) -> list[str]:
    """Return the number of jobs, and the cost of the median of several dry runs."""
    runs = [measure(snakemake_command("--dry-run", *arguments), folder) for _ in range(REPEATS)]
    median_run = sorted(runs, key=lambda run: run.cpu_seconds)[REPEATS // 2]
    # Snakemake's table of jobs ends with their total.
    n_jobs = int(re.findall(r"^total +(\d+)", median_run.stdout, re.MULTILINE)[-1])
    return [f"{n_jobs:,}", f"{median_run.cpu_seconds:.1f}", f"{median_run.peak_mb:.0f}"]
