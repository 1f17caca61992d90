"""One seed of the linear study on PACS features, from a cold start, against GridSearchCV."""

from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.model_selection import GridSearchCV, LeaveOneGroupOut, StratifiedKFold
from sklearn.svm import LinearSVC

from benchmarks.harness import C_VALUES, RealData, Rows, make_config, project, require, snakemake
from dgflow.core.timing import timed
from dgflow.data.dataset import Dataset
from dgflow.data.splits import Partitioning

COLUMNS = ("GridSearchCV (s)", "dgflow (s)", "Ratio", "Mean accuracies differ by (points)")
SEED = 0
# PACS has three source domains, so both kinds of cross-validation have this many folds.
N_FOLDS = 3
SELECTION_RULES = ("domain_wise", "instance_wise")


def run(test_data: RealData) -> Rows:
    """Yield the two times, after checking that both reach nearly the same accuracies."""
    config = make_config(test_data.path("pacs_resnet18_a1.npz"), "linear", seeds=[SEED])
    with project(config) as folder:
        our_seconds = timed(lambda: snakemake(folder, "linear_runs")).seconds
        runs = pd.read_csv(folder / "results/tables/linear_runs.csv")
        feature_files = sorted(folder.glob("results/features/data/raw/*.parquet"))
        dataset = Dataset.read({file.stem: file for file in feature_files})
        x = dataset.read_features()
    our_accuracies = runs.groupby("selection")["accuracy"].mean()

    peer_seconds, peer_accuracies = timed(lambda: run_with_sklearn(dataset, x))
    differences = [abs(our_accuracies[rule] - peer_accuracies[rule]) for rule in SELECTION_RULES]
    points = 100 * max(differences)
    require(points < 1, f"mean accuracy differs by {points:.1f} points")
    yield [
        f"{peer_seconds:.0f}",
        f"{our_seconds:.1f}",
        f"{peer_seconds / our_seconds:.1f}×",
        f"{points:.2f}",
    ]


def run_with_sklearn(dataset: Dataset, x: NDArray[np.float32]) -> dict[str, float]:
    """Return each selection rule's mean held-out accuracy, on the same splits as dgflow's.

    This does less work than dgflow, which also computes curves of accuracy against C.
    """
    y = dataset.label
    partition = dataset.partition(SEED, Partitioning())
    accuracies: dict[str, list[float]] = {rule: [] for rule in SELECTION_RULES}
    for held_out in dataset.domains:
        test = dataset.within([held_out])
        train = partition.train & ~test
        for rule in SELECTION_RULES:
            model = select_and_refit(x[train], y[train], dataset.domain[train], rule)
            accuracies[rule].append(model.score(x[test], y[test]))
    return {rule: fmean(values) for rule, values in accuracies.items()}


def select_and_refit(
    x: NDArray[np.float32], y: NDArray[Any], domains: NDArray[Any], rule: str
) -> LinearSVC:
    """Choose C by cross-validation over domains or over examples, and refit on all the rows."""
    if rule == "domain_wise":
        folds = LeaveOneGroupOut()
        groups = domains
    else:
        folds = StratifiedKFold(N_FOLDS, shuffle=True, random_state=0)
        groups = None

    # LinearSVC's C multiplies the sum of the losses and not their mean, so it is scaled by the
    # number of rows that each model is fitted on.
    rows_per_fit = len(x) * (N_FOLDS - 1) / N_FOLDS
    search = GridSearchCV(LinearSVC(), {"C": C_VALUES / (2 * rows_per_fit)}, cv=folds, refit=False)
    search.fit(x, y, groups=groups)
    return LinearSVC(C=C_VALUES[search.best_index_] / (2 * len(x))).fit(x, y)
