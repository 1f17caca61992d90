"""Every score at every C."""

import pandas as pd

from dgflow.report import linear_results
from dgflow.report.results import Results

STUDIES = ("linear",)


def build(results: Results) -> pd.DataFrame:
    return results.joined(linear_results.curves)
