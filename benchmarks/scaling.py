"""Time and peak memory of single jobs at ten times the data, which is synthetic."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from benchmarks.harness import RealData, Rows, gaussian_classes, linear_study, project, snakemake

COLUMNS = ("Job", "Examples", "Features (MB)", "Time (s)", "Peak memory (MB)")
WIDTH, TABLE_WIDTH = 512, 64


def cost(folder: Path, output: str) -> list[str]:
    """What a job's log says that it took."""
    log = (folder / "results" / "logs" / f"{output}.log").read_text()
    found = re.search(r"in ([\d.]+) s, with at most (\d+) MB", log)
    assert found
    return [found[1], found[2]]


def linear_fit(rows: int) -> list[str]:
    x, y = gaussian_classes(rows, WIDTH, 7, 0.1)
    with project(linear_study("data.npz")) as folder:
        np.savez(folder / "data.npz", X=x, label=y, domain=np.arange(rows) % 4)
        snakemake(folder, f"results/{(output := 'runs/linear/data/raw/0/seed0/linear.npz')}")
        return ["linear fit", f"{rows:,}", f"{x.nbytes / 1e6:.0f}", *cost(folder, output)]


def preparation(count: int) -> Rows:
    rng = np.random.default_rng(0)
    with project(linear_study("data", selection=["oracle"])) as folder:
        for index in range(-2, count):
            file = (
                folder
                / "data"
                / ("small" if index < 0 else "large")
                / str(index % 10)
                / f"{index}.png"
            )
            file.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(rng.integers(256, size=(16, 16, 3), dtype=np.uint8)).save(file)
        snakemake(folder, "features")
        size = f"{count * 768 * 4 / 1e6:.0f}"
        yield ["manifest", f"{count:,}", "–", *cost(folder, "indexes/manifests/data.json")]
        yield [
            "extraction, `raw`",
            f"{count:,}",
            size,
            *cost(folder, "features/data/raw/large.parquet"),
        ]


def table_preparation(rows: int) -> Rows:
    x, y = gaussian_classes(rows, TABLE_WIDTH, 7, 0.1)
    table = pd.DataFrame(x).add_prefix("f").assign(label=y, domain=np.arange(rows) % 4)
    with project(linear_study("data.csv.gz")) as folder:
        table.to_csv(folder / "data.csv.gz", float_format="%.4f")
        snakemake(folder, f"results/{(output := 'indexes/manifests/data.json')}")
        yield ["manifest of a table", f"{rows:,}", f"{x.nbytes / 1e6:.0f}", *cost(folder, output)]


def run(real: RealData) -> Rows:
    for size in (10_000, 100_000):
        yield linear_fit(size)
        yield from preparation(size)
        yield from table_preparation(size)
