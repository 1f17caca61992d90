"""The linear study on PACS features, one seed: Snakemake from a cold start against GridSearchCV."""

import numpy as np
import pandas as pd
from sklearn.model_selection import GridSearchCV, LeaveOneGroupOut, StratifiedKFold
from sklearn.svm import LinearSVC

from benchmarks.harness import (
    CS,
    Data,
    RealData,
    Rows,
    linear_study,
    project,
    require,
    snakemake,
    timed,
)
from dgflow.data.dataset import Dataset
from dgflow.data.splits import Partitioning

COLUMNS = ("GridSearchCV (s)", "dgflow (s)", "Ratio", "Mean accuracies differ by (points)")


def grid_searches(corpus: Dataset, data: Data) -> dict[str, float]:
    """The two selections on dgflow's splits, without the curves that dgflow also makes."""
    x, y = data
    split = corpus.partition(0, Partitioning())
    folds = {
        "domain_wise": LeaveOneGroupOut(),
        "instance_wise": StratifiedKFold(3, shuffle=True, random_state=0),
    }
    scores: dict[str, list[float]] = {rule: [] for rule in folds}
    for name in corpus.domains:
        target = corpus.within([name])
        train = split.train & ~target
        for rule, cv in folds.items():
            # LinearSVC's C is per example, so the grid is scaled for the size of a fold.
            search = GridSearchCV(
                LinearSVC(), {"C": CS / (2 * train.sum() * 2 / 3)}, cv=cv, refit=False
            )
            search.fit(
                x[train], y[train], groups=corpus.domain[train] if rule == "domain_wise" else None
            )
            refit = LinearSVC(C=CS[search.best_index_] / (2 * train.sum())).fit(x[train], y[train])
            scores[rule].append(refit.score(x[target], y[target]))
    return {rule: float(np.mean(each)) for rule, each in scores.items()}


def run(real: RealData) -> Rows:
    with project(linear_study(real / "pacs_resnet18_a1.npz")) as folder:
        ours, _ = timed(lambda: snakemake(folder, "linear_runs"))
        accuracies = (
            pd.read_csv(folder / "results/tables/linear_runs.csv")
            .groupby("selection")
            .accuracy.mean()
        )
        files = sorted(folder.glob("results/features/data/raw/*.parquet"))
        corpus = Dataset.read({file.stem: file for file in files})
        data = corpus.read_features(), corpus.label
    theirs, expected = timed(lambda: grid_searches(corpus, data))
    difference = 100 * max(abs(accuracies[rule] - value) for rule, value in expected.items())
    require(difference < 1, f"mean accuracy differs by {difference:.1f} points")
    yield [f"{theirs:.0f}", f"{ours:.1f}", f"{theirs / ours:.1f}×", f"{difference:.2f}"]
