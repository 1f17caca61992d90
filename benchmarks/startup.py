"""Snakemake calls that run no job: the median of three."""

import sys
from functools import partial
from pathlib import Path
from statistics import median
from subprocess import run as start

import numpy as np

from benchmarks.harness import (
    SNAKEFILE,
    RealData,
    Rows,
    gaussian_classes,
    project,
    require,
    snakemake,
    timed,
)

COLUMNS = ("Call", "Time (s)", "Peak memory (MB)")
# In a process of its own, so that the usage is that of one child.
METER = """
import resource, subprocess, sys
said = subprocess.run(sys.argv[1:], check=True, capture_output=True, text=True).stdout
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1000, said.rpartition("total")[2].split()[0])
"""


def planning(domains: int) -> list[str]:
    """A dry run of the three studies at their defaults, on synthetic features."""
    x, y = gaussian_classes(30 * domains, 8, 3, 1)
    on = {"datasets": ["data"], "backbones": ["raw"]}
    studies = [{"study": name, **on} for name in ("linear", "complexity", "variance")]
    with project({"datasets": {"data": {"path": "data.npz"}}, "experiments": studies}) as folder:
        np.savez(folder / "data.npz", X=x, label=y, domain=np.arange(len(y)) % domains)
        command = [
            sys.executable,
            "-c",
            METER,
            sys.executable,
            "-m",
            "snakemake",
            "-n",
            "-s",
            str(SNAKEFILE),
        ]
        runs = (start(command, cwd=folder, check=True, capture_output=True) for _ in range(3))
        cpu, memory, jobs = sorted([*map(float, each.stdout.split())] for each in runs)[1]
    return [
        f"dry run, {domains} domains, {jobs:,.0f} jobs (CPU time)",
        f"{cpu:.1f}",
        f"{memory:.0f}",
    ]


def seconds(folder: Path, *arguments: str) -> str:
    return f"{median(timed(partial(snakemake, folder, *arguments))[0] for _ in range(3)):.1f}"


def run(real: RealData) -> Rows:
    yield from map(planning, (12, 120))
    with project({}) as folder:
        preset = SNAKEFILE.parent / "workflow" / "presets" / "paper.yaml"
        yield [
            "dry run of `paper.yaml`, with no data",
            seconds(folder, "-n", "--configfile", str(preset)),
            "–",
        ]
    # The checkout's own results, so that `make run` need not be repeated.
    folder = SNAKEFILE.parent
    snakemake(folder, cores=2)
    require("Nothing to be done" in snakemake(folder), "a second run did something")
    yield ["nothing to do, default config", seconds(folder), "–"]
