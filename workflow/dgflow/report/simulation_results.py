"""The simulation's runs as tidy frames."""

import pandas as pd

from dgflow.report.results import Cell


def simulated(cell: Cell, part: str) -> pd.DataFrame:
    """`part` is "paths" or "methods"."""
    return pd.DataFrame(
        {"seed": run.settings["seed"], **row} for run in cell.files for row in run.header[part]
    )
