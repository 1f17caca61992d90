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
    "Lost ± standard error",
)
FILES = ("pacs_resnet18_a1.npz", "reviews_minilm.npz", "activities.npz")
STUDY: dict[str, Any] = {
    "study": "compare",
    "datasets": ["data"],
    "backbones": ["raw"],
    "methods": ["ERM", "VREx"],
}
# The schedule of cuts was chosen on seeds 0 to 3.
STUDY |= {"splits": {"folds": 4}, "seeds": [4, 5, 6], "trials": 20}


def searched(data: Path, halving: bool) -> tuple[float, pd.Series]:
    """Its jobs' seconds, and each selected model's mean accuracy on its test domains."""
    config = {
        "datasets": {"data": {"path": str(data)}},
        "experiments": [STUDY | {"halving": halving}],
    }
    with project(config) as folder:
        snakemake(folder, "compare_runs", cores=2)
        runs = pd.read_csv(folder / "results/tables/compare_runs.csv")
        accuracies = 100 * runs.groupby(["method", "split", "seed"]).accuracy.mean()
        return sum(run["seconds"] for run in run_headers(folder)), accuracies


def run(real: RealData) -> Rows:
    found = []
    for name in FILES:
        (full, best), (halved, kept) = map(partial(searched, real / name), (False, True))
        found.append((full, halved, pd.DataFrame({"best": best, "kept": kept})))
        yield _row(name, *found[-1])
    all_full, all_halved, accuracies = zip(*found, strict=True)
    yield _row("mean", fmean(all_full), fmean(all_halved), pd.concat(accuracies))


def _row(name: str, full: float, halved: float, accuracies: pd.DataFrame) -> list[str]:
    times = f"{full:.0f}", f"{halved:.0f}", f"{full / halved:.1f}×"
    means, lost = accuracies.mean().map("{:.2f}".format), accuracies.best - accuracies.kept
    return [name, *times, *means, f"{lost.mean():+.2f} ± {lost.sem():.2f}"]
