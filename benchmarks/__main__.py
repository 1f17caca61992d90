"""Run the named benchmarks, by default all, and print a Markdown table for each."""

import argparse
import csv
import importlib
import os
from collections.abc import Sequence
from pathlib import Path

from dgflow.core.threads import ONE_THREAD

SUITES = (
    "solver",
    "ridge",
    "study",
    "heads",
    "search",
    "extraction",
    "decoding",
    "augmentation",
    "tables",
    "scaling",
    "startup",
    "command",
    "prediction",
    "pooling",
    "expectation",
    "shift",
    "review",
)


def main() -> None:
    """Parse the command line, and run the suites that it names."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(SUITES))
    parser.add_argument(
        "--data", type=Path, default=os.environ.get("DGFLOW_TEST_DATA"), help="the real test data"
    )
    parser.add_argument(
        "--save", type=Path, metavar="FOLDER", help="also write each table there, as SUITE.csv"
    )
    options = parser.parse_args()
    for name in options.suites:
        if name not in SUITES:
            parser.error(f"unknown suite {name}; choose from {', '.join(SUITES)}")

    os.environ.update(ONE_THREAD)
    for name in options.suites or SUITES:
        table = run_suite(name, options.data)
        if options.save:
            save_table(table, options.save / f"{name}.csv")


def run_suite(name: str, data_folder: Path | None) -> list[Sequence[str]]:
    """Print a suite's table, row by row as it is measured, and return it with its header."""
    # This imports NumPy, which must happen after the number of threads has been set.
    from benchmarks.harness import MissingData, RealData

    suite = importlib.import_module(f"benchmarks.{name}")
    print(f"\n{suite.__doc__}\n")
    print_row(suite.COLUMNS)
    print("|" + "---|" * len(suite.COLUMNS))
    table = [suite.COLUMNS]
    try:
        for row in suite.run(RealData(data_folder)):
            print_row(row)
            table.append(row)
    except MissingData as error:
        print(f"Not run further: {error}")
    return table


def save_table(table: Sequence[Sequence[str]], path: Path) -> None:
    """Write a table as CSV, and create its folder if necessary."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(table)


def print_row(cells: Sequence[str]) -> None:
    """Print one row of a Markdown table."""
    print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
