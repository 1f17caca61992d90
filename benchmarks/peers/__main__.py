"""Score dgflow's default comparison, AutoGluon and CatBoost on the same splits of the test data.

The work is kept in FOLDER, so an interrupted benchmark goes on where it stopped. It ends by writing
each model's score on each test domain there: accuracies in scores.csv, and mean absolute errors in
regression_scores.csv.
"""

import argparse
import json
import os
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from benchmarks.peers.datasets import BENCHMARKS, Benchmark
from benchmarks.peers.fit_peer import PEERS
from dgflow.api.dataset import survey_dataset
from dgflow.cli.dataset_flags import AS_FLAGS
from dgflow.core.threads import ONE_THREAD
from dgflow.inputs.settings import DatasetEntry
from dgflow.pipeline.config import load_config
from dgflow.pipeline.plan import build_plan
from dgflow.studies.compare.defaults import default_comparison

PEER_SCRIPT = Path(__file__).with_name("fit_peer.py")
CONFIG_FILE = Path("config.yaml")
SCORE_FILES = {"accuracy": "scores.csv", "mae": "regression_scores.csv"}

Scores = Iterator[dict[str, Any]]


def write_config(name: str, benchmark: Benchmark, data_folder: Path) -> None:
    """Write a config with the comparison that `dgflow compare` chooses for the dataset."""
    dataset = {"path": str(data_folder / benchmark.file), **benchmark.settings}
    survey = survey_dataset(DatasetEntry.model_validate(dataset), {}, AS_FLAGS)
    comparison = default_comparison(survey)
    experiment = {
        "study": "compare",
        "datasets": [name],
        "splits": benchmark.splits,
        "recommend": "best",
        **vars(comparison),
        "seeds": list(range(comparison.seeds)),
    }
    CONFIG_FILE.write_text(yaml.dump({"datasets": {name: dataset}, "experiments": [experiment]}))


def score_peers(benchmark: Benchmark, data_folder: Path, python: Path) -> Scores:
    """Yield each peer's score on each test domain of the config's splits."""
    benchmark.table_for_peers(data_folder).to_parquet("table.parquet")
    splits = build_plan(load_config([], {})).units[0].splits
    for peer in PEERS:
        for split_name, split in splits.items():
            output = Path(f"{peer}_{split_name}.json")
            if not output.exists():
                arguments = [peer, benchmark.metric, "table.parquet", str(output), *split.test]
                command = [str(python), str(PEER_SCRIPT), *arguments]
                subprocess.run(command, check=True, env=os.environ | ONE_THREAD)
            scores = json.loads(output.read_text())["scores"]
            if set(scores) != set(split.test):
                raise SystemExit(f"{output.absolute()} is from another split. Delete it.")
            for domain, score in scores.items():
                yield {"model": peer, "held_out": domain, benchmark.metric: score}


def score_dgflow(metric: str) -> Scores:
    """Yield each candidate's score on each test domain, as a mean over the seeds."""
    subprocess.run([sys.executable, "-m", "dgflow", "run"], check=True)
    leaderboard = pd.read_csv("results/tables/leaderboard.csv", index_col="method")
    runs = pd.read_csv("results/tables/compare_runs.csv", dtype={"held_out": str})
    for (method, domain), score in runs.groupby(["method", "held_out"])[metric].mean().items():
        yield {
            "model": method,
            "held_out": domain,
            metric: score,
            "recommended": leaderboard.recommended[method],
            "expected_score": leaderboard.expected_score[method],
        }


def main() -> None:
    """Run the benchmark, and print each model's mean score on each dataset."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("python", type=Path, help="a Python that has AutoGluon and CatBoost")
    parser.add_argument(
        "--data", type=Path, default=os.environ.get("DGFLOW_TEST_DATA"), help="the real test data"
    )
    parser.add_argument(
        "--datasets", nargs="+", choices=BENCHMARKS, default=BENCHMARKS, help="by default, all"
    )
    options = parser.parse_args()
    if options.data is None:
        parser.error("name the folder of test data with --data or DGFLOW_TEST_DATA")
    data_folder = options.data.absolute()
    python = options.python.absolute()

    rows_by_metric: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for name in options.datasets:
        benchmark = BENCHMARKS[name]
        project = options.folder / name
        project.mkdir(parents=True, exist_ok=True)
        with chdir(project):
            write_config(name, benchmark, data_folder)
            scores = [*score_peers(benchmark, data_folder, python), *score_dgflow(benchmark.metric)]
        rows_by_metric[benchmark.metric] += [{"dataset": name, **score} for score in scores]

    for metric, rows in rows_by_metric.items():
        table = pd.DataFrame(rows)
        table.to_csv(options.folder / SCORE_FILES[metric], index=False, float_format="%.5f")
        print(table.pivot_table(metric, index="dataset", columns="model").round(3).to_string())


if __name__ == "__main__":
    main()
