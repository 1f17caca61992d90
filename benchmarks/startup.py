"""Snakemake calls that run no job: the median of three."""

from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.harness import SNAKEFILE, RealData, Rows, project, require, snakemake, timed

COLUMNS = ("Call", "Time (s)")


def seconds(folder: Path, *arguments: str) -> str:
    return f"{median(timed(partial(snakemake, folder, *arguments))[0] for _ in range(3)):.1f}"


def run(real: RealData) -> Rows:
    with project({}) as folder:
        preset = SNAKEFILE.parent / "workflow" / "presets" / "paper.yaml"
        yield [
            "dry run of `paper.yaml`, with no data",
            seconds(folder, "-n", "--configfile", str(preset)),
        ]
    # The checkout's own results, so that `make run` need not be repeated.
    folder = SNAKEFILE.parent
    snakemake(folder, cores=2)
    require("Nothing to be done" in snakemake(folder), "a second run did something")
    yield ["nothing to do, default config", seconds(folder)]
