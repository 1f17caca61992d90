"""Each selected model's variance of loss, F-test and gap bound."""

import pandas as pd

from dgflow.report import risk_results
from dgflow.report.results import Results

STUDIES = ("variance",)


def build(results: Results) -> pd.DataFrame:
    return results.joined(risk_results.diagnostics)
