"""The complexity and held-out accuracy of every selected model and ERM checkpoint."""

import pandas as pd

from dgflow.report import neural_results
from dgflow.report.results import Results

STUDIES = ("complexity",)


def build(results: Results) -> pd.DataFrame:
    return results.joined(neural_results.complexities)
