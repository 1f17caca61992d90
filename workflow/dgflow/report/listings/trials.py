"""Every neural trial's hyper-parameters, scores and flags, at its best checkpoint."""

import pandas as pd

from dgflow.report import neural_results
from dgflow.report.results import Results

STUDIES = ("complexity", "variance")


def build(results: Results) -> pd.DataFrame:
    return results.joined(lambda cell: neural_results.trials(cell, with_curve=True))
