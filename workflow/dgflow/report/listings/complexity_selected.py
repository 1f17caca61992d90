"""The model that each rule selects for each algorithm, among all its trials."""

import pandas as pd

from dgflow.report import neural_results
from dgflow.report.results import Results

STUDIES = ("complexity",)


def build(results: Results) -> pd.DataFrame:
    return results.joined(neural_results.selections).drop(columns="batches")
