"""The linear study's runs as tidy frames."""

import numpy as np
import pandas as pd

from dgflow.report.results import Cell
from dgflow.report.table import Number

CURVES = ("novel", "seen", "oracle", "domain_wise", "instance_wise", "source_ramp", "target_ramp")


def selections(cell: Cell) -> pd.DataFrame:
    grid, rows = cell.settings["log2_c"], []
    for run in cell.files:
        header, held_out, seed = run.header, run.settings["held_out"], run.settings["seed"]
        for rule, index in header["chosen"].items():
            accuracy = header["curves"]["oracle"][index]
            faults = {
                "edge_of_grid": len(grid) > 1 and index in (0, len(grid) - 1),
                "not_converged": not all(header["converged"]),
                "no_better_than_majority": accuracy <= header["majority"],
            }
            flags = " ".join(name for name, found in faults.items() if found)
            rows.append((*held_out, seed, rule, grid[index], accuracy, flags))
    return pd.DataFrame(
        rows, columns=["held_out", "seed", "selection", "log2_c", "accuracy", "flags"]
    )


def curves(cell: Cell) -> pd.DataFrame:
    frames = [
        pd.DataFrame(
            {
                "held_out": run.settings["held_out"][0],
                "seed": run.settings["seed"],
                "log2_c": cell.settings["log2_c"],
            }
            | {name: run.header["curves"].get(name, np.nan) for name in CURVES}
        )
        for run in cell.files
    ]
    return pd.concat(frames, ignore_index=True).rename(columns={"oracle": "whole_domain"})


def median_c(chosen: pd.DataFrame) -> pd.Series:
    """By held-out domain, over seeds."""
    return (2.0 ** chosen.log2_c.astype(float)).groupby(chosen.held_out).median()


def accuracy_and_log_c(chosen: pd.DataFrame) -> list[Number]:
    """A pair of Table 1: mean accuracy, and mean ln of the domains' median C ± its sample s.d."""
    domains, log_c = chosen.groupby("held_out"), np.log(median_c(chosen))
    return [
        Number(100 * domains.accuracy.mean().mean(), n=len(chosen)),
        Number(log_c.mean(), log_c.std(), len(chosen), ".2f"),
    ]
