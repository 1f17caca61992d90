"""CPU time and peak memory of preparing a CSV file, beside those of `pandas.read_csv`."""

import gzip
import json
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from benchmarks import table_stage
from benchmarks.harness import RealData, Rows, make_config, measure, project, require

COLUMNS = (
    "Table",
    "Rows",
    "pandas (s)",
    "Time of checks",
    "Time of manifests",
    "Time of both",
    "pandas (MB)",
    "Checks (MB)",
    "Manifests (MB)",
)
N_ROWS = 200_000
N_FEATURES = 48  # The domain and the label make it 50 columns.
N_CATEGORICAL = 16
MISSING_SHARE = 0.05
ROWS_PER_CHUNK = 50_000
WARM_UP_ROWS = 2000
ROUNDS = 3
DIABETES_SETTINGS = {
    "columns": {"domain": "admission_source_id", "label": "readmitted", "group": "patient_nbr"},
    "ignore_columns": ["encounter_id"],
    "categorical": ["admission_type_id", "discharge_disposition_id", "diag_1", "diag_2", "diag_3"],
}

MakeTable = Callable[[int, np.random.Generator], pd.DataFrame]
"""This function returns a synthetic table with the given number of rows."""


class StageCost(NamedTuple):
    """What one stage used, and the number of rows that it handled."""

    cpu_seconds: float
    n_rows: int
    peak_mb: float


def run(test_data: RealData) -> Rows:
    """Yield one row for each table, and then rows for two of them at ten times the size."""
    for name in SYNTHETIC_TABLES:
        yield measure_synthetic(name)
    for name in ("4 decimals", "mixed"):
        yield measure_synthetic(name, 10 * N_ROWS, rounds=1)
    yield measure_diabetes(test_data.path("tables/diabetes.csv.gz"))


def full_precision_table(n_rows: int, rng: np.random.Generator) -> pd.DataFrame:
    """Return a table of normal random numbers, with four domains and two classes."""
    table = pd.DataFrame(rng.normal(size=(n_rows, N_FEATURES))).add_prefix("f")
    table["domain"] = rng.choice(["north", "south", "east", "west"], n_rows)
    table["label"] = rng.choice(["no", "yes"], n_rows)
    return table


def rounded_table(n_rows: int, rng: np.random.Generator) -> pd.DataFrame:
    """Return a table of numbers that have four decimals."""
    return full_precision_table(n_rows, rng).round(4)


def mixed_table(n_rows: int, rng: np.random.Generator) -> pd.DataFrame:
    """Return a table of numbers, categories and a date, in which some of the cells are empty."""
    table = rounded_table(n_rows, rng)
    features = table.columns[:N_FEATURES]
    for position, name in enumerate(features[:N_CATEGORICAL]):
        categories = [f"kind {number}" for number in range(2 + 3 * position)]
        table[name] = rng.choice(categories, n_rows)
    table[features[-1]] = np.datetime64("2020-01-01") + rng.integers(1500, size=n_rows)
    table[features] = table[features].mask(rng.random((n_rows, N_FEATURES)) < MISSING_SHARE)
    return table


SYNTHETIC_TABLES: dict[str, MakeTable] = {
    "4 decimals": rounded_table,
    "full precision": full_precision_table,
    "mixed": mixed_table,
}


def write_table(path: Path, make_table: MakeTable, n_rows: int) -> None:
    """Write a synthetic table as a CSV file, a chunk at a time."""
    rng = np.random.default_rng(0)
    for start in range(0, n_rows, ROWS_PER_CHUNK):
        chunk = make_table(min(ROWS_PER_CHUNK, n_rows - start), rng)
        chunk.to_csv(path, mode="a", header=start == 0, index=False)


def measure_synthetic(name: str, n_rows: int = N_ROWS, rounds: int = ROUNDS) -> list[str]:
    """Return the row of results for one of `SYNTHETIC_TABLES`."""
    with project(table_config()) as folder:
        write_table(folder / "data.csv", SYNTHETIC_TABLES[name], n_rows)
        return [name, *measure_project(folder, rounds)]


def measure_diabetes(archive: Path, rounds: int = ROUNDS) -> list[str]:
    """Return the row of results for the diabetes table, which is unpacked first."""
    with project(table_config(**DIABETES_SETTINGS)) as folder:
        (folder / "data.csv").write_bytes(gzip.decompress(archive.read_bytes()))
        return ["diabetes", *measure_project(folder, rounds)]


def table_config(**dataset_settings: Any) -> dict[str, Any]:
    """Return the config of a project whose dataset is `data.csv`."""
    config = make_config("data.csv", "compare", methods=["linear"], seeds=[0])
    config["datasets"]["data"] |= dataset_settings
    return config


def measure_project(folder: Path, rounds: int) -> list[str]:
    """Return the number of rows, pandas's time, the ratios to that time, and the peak memory."""
    # The stages take turns, so that other load on the machine slows them equally.
    costs = [measure_stages(folder) for _ in range(rounds)]
    seconds, n_rows, peak_mb = np.median(costs, axis=0).T
    require(len(set(n_rows)) == 1, "the number of rows")
    pandas_seconds, check_seconds, manifest_seconds = seconds
    our_seconds = [check_seconds, manifest_seconds, check_seconds + manifest_seconds]
    return [
        f"{n_rows[0]:,.0f}",
        f"{pandas_seconds:.2f}",
        *(f"{stage_seconds / pandas_seconds:.1f}×" for stage_seconds in our_seconds),
        *(f"{megabytes:,.0f}" for megabytes in peak_mb),
    ]


def measure_stages(folder: Path) -> list[StageCost]:
    """Run each stage in a process of its own, starting from a project without results."""
    costs = []
    with project(table_config()) as warm_up:
        write_table(warm_up / "data.csv", rounded_table, WARM_UP_ROWS)
        for stage in table_stage.STAGES:
            command = [sys.executable, "-P", table_stage.__file__, stage, str(warm_up)]
            measurement = measure(command, folder)
            costs.append(StageCost(**json.loads(measurement.stdout), peak_mb=measurement.peak_mb))
    shutil.rmtree(folder / "results")
    return costs
