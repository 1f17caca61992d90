"""Time and peak memory of single jobs, on synthetic data and on ten times as much."""

import re
from pathlib import Path

import numpy as np

from benchmarks.harness import (
    RealData,
    Rows,
    gaussian_classes,
    make_config,
    project,
    snakemake,
    write_noise_image,
)

COLUMNS = ("Job", "Examples", "Features (MB)", "Time (s)", "Peak memory (MB)")
SIZES = (10_000, 100_000)
N_DOMAINS = 4
SMALL_DOMAIN_SIZE = 20
IMAGE_SIZE = 16
MANIFEST = "indexes/manifests/data.json"


def run(test_data: RealData) -> Rows:
    """Yield one row for each kind of job at each size."""
    for n_examples in SIZES:
        yield measure_linear_fit(n_examples)
        yield from measure_image_jobs(n_examples)


def measure_linear_fit(n_rows: int) -> list[str]:
    """Return the cost of the linear study's job for one held-out domain."""
    x, y = gaussian_classes(n_rows, n_features=512, n_classes=7, separation=0.1)
    output = "runs/linear/data/raw/0/seed0/linear.npz"
    with project(make_config("data.npz", "linear", seeds=[0])) as folder:
        np.savez(folder / "data.npz", X=x, label=y, domain=np.arange(n_rows) % N_DOMAINS)
        snakemake(folder, f"results/{output}")
        cost = read_cost(folder, output)
    return ["linear fit", f"{n_rows:,}", format_megabytes(x.nbytes), *cost]


def measure_image_jobs(n_images: int) -> Rows:
    """Yield the costs of listing one large domain of images, and of extracting its pixels."""
    rng = np.random.default_rng(0)
    with project(make_config("data", "linear", seeds=[0], selection=["oracle"])) as folder:
        # A dataset needs two domains, so the negative numbers make a small one.
        for number in range(-SMALL_DOMAIN_SIZE, n_images):
            domain = "small" if number < 0 else "large"
            label = str(number % 10)
            write_noise_image(folder / "data" / domain / label / f"{number}.png", IMAGE_SIZE, rng)
        snakemake(folder, "features")
        manifest_cost = read_cost(folder, MANIFEST)
        extraction_cost = read_cost(folder, "features/data/raw/large.parquet")

    n_features = IMAGE_SIZE * IMAGE_SIZE * 3
    n_bytes = n_images * n_features * np.dtype(np.float32).itemsize
    yield ["manifest", f"{n_images:,}", "–", *manifest_cost]
    yield ["extraction, `raw`", f"{n_images:,}", format_megabytes(n_bytes), *extraction_cost]


def read_cost(folder: Path, output: str) -> list[str]:
    """Return the seconds and the peak megabytes that a job wrote in its log."""
    log = (folder / "results" / "logs" / f"{output}.log").read_text()
    match = re.search(r"in ([\d.]+) s \(peak memory (\d+) MB\)", log)
    assert match
    return list(match.groups())


def format_megabytes(n_bytes: int) -> str:
    return f"{n_bytes / 1e6:.0f}"
