"""The model that each rule selects for each method."""

import pandas as pd

from dgflow.report import neural_results
from dgflow.report.results import Results

STUDIES = ("variance",)


def build(results: Results) -> pd.DataFrame:
    runs = results.joined(neural_results.selections).rename(columns={"algorithm": "method"})
    runs.insert(runs.columns.get_loc("flags") - 1, "step", runs.pop("step"))
    return runs
