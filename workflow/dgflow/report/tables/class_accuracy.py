"""Held-out accuracy of each class."""

from collections import defaultdict

import numpy as np
import pandas as pd

from dgflow.report.predictions import predictions_of
from dgflow.report.results import Results
from dgflow.report.summaries import RULE_NAMES, rules_of
from dgflow.report.table import Entry, Number, Table

STUDIES = ("linear", "complexity", "variance")
PER_DATASET = True


def build(results: Results) -> Table:
    classes = results.cells[0].of_kind("linear_run", "neural_run")[0].header["classes"]
    rows: list[list[Entry]] = []
    for cell in results.cells:
        recalls: dict[str, list[pd.Series]] = defaultdict(list)
        for found in predictions_of(cell):
            if cell.study == "linear":
                name = RULE_NAMES[found.selection]
            elif found.selection == rules_of(cell)[0]:
                name = (
                    f"{found.algorithm}, {found.batches}"
                    if cell.study == "variance"
                    else found.algorithm
                )
            else:
                continue
            recalls[name].append(
                pd.Series(found.predicted == found.labels).groupby(found.labels).mean()
            )
        for name, each_run in recalls.items():
            grid = pd.DataFrame(each_run).reindex(columns=np.arange(len(classes)))
            scores = [
                Number(100 * grid[label].mean(), n=int(grid[label].count())) for label in grid
            ]
            rows.append([cell.study, cell.setting, name, *scores])
    return Table(
        f"Accuracy by class on {results.cells[0].dataset}",
        "The share (%) of each class's held-out examples that the selected model labels rightly, "
        "averaged over seeds and the held-out domains that have the class.",
        ["Study", "Backbone", "Model", *classes],
        rows,
        heading_columns=2,
    )
