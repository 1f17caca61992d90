"""Compare three methods on held-out domains, as one would without dgflow.

Usage: python plain_comparison.py TABLE.csv

This is the peer of the suite `command`. It prints each method's mean accuracy, as JSON.
"""

import json
import sys
from collections import defaultdict
from statistics import fmean

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GridSearchCV, LeaveOneGroupOut
from sklearn.svm import LinearSVC

SEEDS = (0, 1, 2)


def make_searches(seed: int, n_rows: int) -> dict[str, GridSearchCV]:
    """Return searches over about the same hyperparameters as dgflow's, by the method's name."""
    linear = LinearSVC(random_state=seed)
    linear_grid = {"C": 2.0 ** np.arange(-10, 11) / (2 * n_rows)}

    boosting = LGBMClassifier(
        learning_rate=0.06,
        subsample=0.8,
        subsample_freq=1,
        colsample_bytree=0.5,
        random_state=seed,
        n_jobs=1,
        verbosity=-1,
    )
    boosting_grid = {"num_leaves": [4, 31], "n_estimators": [50, 100, 200]}

    forest = RandomForestClassifier(n_estimators=100, max_leaf_nodes=255, random_state=seed)
    forest_grid = {"min_samples_leaf": [3, 20]}

    return {
        "linear": GridSearchCV(linear, linear_grid, cv=LeaveOneGroupOut()),
        "boosting": GridSearchCV(boosting, boosting_grid, cv=LeaveOneGroupOut()),
        "forest": GridSearchCV(forest, forest_grid, cv=LeaveOneGroupOut()),
    }


def main(path: str) -> None:
    """Hold out each domain in turn, and choose hyperparameters by leaving out each other domain."""
    table = pd.read_csv(path)
    domains = table.pop("domain").to_numpy()
    y = table.pop("label").to_numpy()
    x = table.to_numpy()

    accuracies = defaultdict(list)
    for seed in SEEDS:
        for train, test in LeaveOneGroupOut().split(x, y, domains):
            for method, search in make_searches(seed, len(train)).items():
                search.fit(x[train], y[train], groups=domains[train])
                accuracies[method].append(search.score(x[test], y[test]))
    print(json.dumps({method: fmean(values) for method, values in accuracies.items()}))


if __name__ == "__main__":
    main(sys.argv[1])
