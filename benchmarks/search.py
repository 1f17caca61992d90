"""`compare`'s search of 20 trials of ERM and V-REx, with successive halving and without."""

from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import pandas as pd

from benchmarks.harness import RealData, Rows, make_config, project, read_run_headers, snakemake

COLUMNS = (
    "Features",
    "In full (s)",
    "Halving (s)",
    "Ratio",
    "Accuracy in full (%)",
    "Accuracy with halving (%)",
    "Points lost ± standard error",
)
FILES = {
    "PACS": "pacs_resnet18_a1.npz",
    "reviews": "reviews_minilm.npz",
    "activities": "activities.npz",
}
SETTINGS = {
    "methods": ["ERM", "VREx"],
    "splits": {"folds": 4},
    # The schedule of halving was chosen on seeds 0 to 3, so it is judged on others.
    "seeds": [4, 5, 6],
    "trials": 20,
}


class SearchResult(NamedTuple):
    """The total seconds of the jobs, and the test accuracy in percent of each selected model."""

    seconds: float
    accuracies: pd.Series


def run(test_data: RealData) -> Rows:
    """Yield one row for each dataset, and then their mean."""
    full_results = {}
    halving_results = {}
    for name, file in FILES.items():
        full_results[name] = run_search(test_data.path(file), halving=False)
        halving_results[name] = run_search(test_data.path(file), halving=True)
        yield format_row(name, full_results[name], halving_results[name])
    yield format_row("mean", pool_results(full_results), pool_results(halving_results))


def run_search(data: Path, halving: bool) -> SearchResult:
    """Run the comparison on one dataset."""
    with project(make_config(data, "compare", halving=halving, **SETTINGS)) as folder:
        snakemake(folder, "compare_runs")
        runs = pd.read_csv(folder / "results/tables/compare_runs.csv")
        seconds = sum(header["seconds"] for header in read_run_headers(folder))
    # Every comparison also scores the method `constant`, which has no search.
    runs = runs[runs["method"] != "constant"]
    accuracies = 100 * runs.groupby(["method", "split", "seed"])["accuracy"].mean()
    return SearchResult(seconds, accuracies)


def pool_results(results: dict[str, SearchResult]) -> SearchResult:
    """Return the datasets' mean time, and the accuracies of all of them."""
    seconds = fmean(result.seconds for result in results.values())
    accuracies = pd.concat({name: result.accuracies for name, result in results.items()})
    return SearchResult(seconds, accuracies)


def format_row(title: str, full: SearchResult, halving: SearchResult) -> list[str]:
    """Return the time that halving saves and the accuracy that it loses, as a row."""
    points_lost = full.accuracies - halving.accuracies
    return [
        title,
        f"{full.seconds:.0f}",
        f"{halving.seconds:.0f}",
        f"{full.seconds / halving.seconds:.1f}×",
        f"{full.accuracies.mean():.2f}",
        f"{halving.accuracies.mean():.2f}",
        f"{points_lost.mean():+.2f} ± {points_lost.sem():.2f}",
    ]
