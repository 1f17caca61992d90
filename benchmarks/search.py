"""`compare`'s search of 20 trials of ERM and V-REx, with halving and without."""

from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import pandas as pd

from benchmarks.harness import RealData, Rows, project, run_headers, snakemake

COLUMNS = (
    "Features",
    "In full (s)",
    "Halving (s)",
    "Ratio",
    "Held-out accuracy (%)",
    "With halving",
    "Lost",
)
FILES = ("pacs_resnet18_a1.npz", "reviews_minilm.npz", "activities.npz")
STUDY: dict[str, Any] = {
    "study": "compare",
    "datasets": ["data"],
    "backbones": ["raw"],
    "methods": ["ERM", "VREx"],
}
STUDY |= {"splits": {"folds": 4}, "seeds": [0], "trials": 20}


def searched(data: Path, halving: bool) -> tuple[float, float]:
    """Its jobs' seconds, and the selected models' mean accuracy on the test domains."""
    config = {
        "datasets": {"data": {"path": str(data)}},
        "experiments": [STUDY | {"halving": halving}],
    }
    with project(config) as folder:
        snakemake(folder, "compare_runs", cores=2)
        accuracy = pd.read_csv(folder / "results/tables/compare_runs.csv").accuracy.mean()
        return sum(run["seconds"] for run in run_headers(folder)), 100 * accuracy


def run(real: RealData) -> Rows:
    found = []
    for name in FILES:
        (full, best), (halved, kept) = map(partial(searched, real / name), (False, True))
        found.append((full, halved, best, kept))
        yield _row(name, *found[-1])
    yield _row("mean", *map(fmean, zip(*found, strict=True)))


def _row(name: str, full: float, halved: float, best: float, kept: float) -> list[str]:
    times = f"{full:.0f}", f"{halved:.0f}", f"{full / halved:.1f}×"
    return [name, *times, f"{best:.2f}", f"{kept:.2f}", f"{best - kept:+.2f}"]
