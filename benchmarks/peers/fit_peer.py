"""Fit AutoGluon or CatBoost on one split, and write its score on each test domain as JSON.

    python fit_peer.py PEER METRIC TABLE OUTPUT TEST_DOMAIN...

AutoGluon needs an older pandas than dgflow does, so this script runs in an environment of its own
and imports nothing from dgflow. METRIC is `accuracy` for classification, or `mae` for regression.
TABLE is a parquet file with the columns `domain` and `label`. A peer is given every row of the
other domains, and one thread.
"""

import json
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import pandas as pd

AUTOGLUON_SECONDS = 60
AUTOGLUON_SETTINGS = {
    "accuracy": {"eval_metric": "accuracy"},
    "mae": {"eval_metric": "mean_absolute_error", "problem_type": "regression"},
}
CATBOOST_TREES = 300


def predict_with_autogluon(train: pd.DataFrame, test: pd.DataFrame, metric: str) -> list[Any]:
    """Return the labels that AutoGluon's default preset gives to the test rows."""
    # Its limit is on elapsed time. With a clock that runs only while this process does, other work
    # on the machine takes none of that away.
    start = time.time()
    time.time = lambda: start + time.process_time()

    from autogluon.tabular import TabularPredictor

    with tempfile.TemporaryDirectory() as folder:
        predictor = TabularPredictor(
            "label", path=folder, verbosity=1, **AUTOGLUON_SETTINGS[metric]
        )
        predictor.fit(train, time_limit=AUTOGLUON_SECONDS, num_cpus=1)
        print("AutoGluon fitted", ", ".join(predictor.model_names()))
        return predictor.predict(test).tolist()


def predict_with_catboost(train: pd.DataFrame, test: pd.DataFrame, metric: str) -> list[Any]:
    """Return the labels that CatBoost gives to the test rows. It chooses its own learning rate."""
    from catboost import CatBoostClassifier, CatBoostRegressor

    categorical = list(test.select_dtypes(exclude=["number", "bool"]))
    no_category = dict.fromkeys(categorical, "missing")
    model_class = CatBoostRegressor if metric == "mae" else CatBoostClassifier
    model = model_class(
        iterations=CATBOOST_TREES, thread_count=1, verbose=False, allow_writing_files=False
    )
    model.fit(train[test.columns].fillna(no_category), train.label, cat_features=categorical)
    return model.predict(test.fillna(no_category)).ravel().tolist()


PEERS = {"AutoGluon": predict_with_autogluon, "CatBoost": predict_with_catboost}


def main() -> None:
    """Fit the peer that the command line names."""
    peer, metric, table_file, output, *test_domains = sys.argv[1:]
    table = pd.read_parquet(table_file)
    is_test = table.domain.isin(test_domains)
    train = table[~is_test].drop(columns="domain")
    test = table[is_test]

    cpu_start = time.process_time()
    start = time.perf_counter()
    predicted = PEERS[peer](train, test.drop(columns=["domain", "label"]), metric)
    result: dict[str, Any] = {
        "cpu_seconds": time.process_time() - cpu_start,
        "elapsed_seconds": time.perf_counter() - start,
    }

    row_scores = (test.label - predicted).abs() if metric == "mae" else test.label == predicted
    result["scores"] = row_scores.groupby(test.domain).mean().to_dict()
    Path(output).write_text(json.dumps(result))


if __name__ == "__main__":
    main()
