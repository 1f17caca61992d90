"""Runs the named benchmarks, by default all, and prints a Markdown table of each."""

import argparse
import importlib
import os
from pathlib import Path

from dgflow.core.threads import ONE_THREAD

SUITES = (
    "solver",
    "study",
    "heads",
    "sweep",
    "search",
    "extraction",
    "augmentation",
    "photos",
    "scaling",
    "startup",
    "jobs",
    "prediction",
    "expectation",
)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(SUITES))
    parser.add_argument(
        "--data", type=Path, default=os.environ.get("DGFLOW_TEST_DATA"), help="the real test data"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"unknown suite {unknown.pop()}; choose from {', '.join(SUITES)}")
    os.environ.update(ONE_THREAD)

    from benchmarks.harness import MissingData, RealData

    for name in arguments.suites or SUITES:
        suite = importlib.import_module(f"benchmarks.{name}")
        print(
            f"\n{suite.__doc__}\n\n| {' | '.join(suite.COLUMNS)} |\n|{'---|' * len(suite.COLUMNS)}"
        )
        try:
            for row in suite.run(RealData(arguments.data)):
                print(f"| {' | '.join(row)} |", flush=True)
        except MissingData as missing:
            print(f"Not run further: {missing}")
