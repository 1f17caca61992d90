"""The verdict on each claim."""

import pandas as pd

from dgflow.report.results import Results
from dgflow.report.verdicts import verdicts

STUDIES = ("linear", "complexity", "variance")


def build(results: Results) -> pd.DataFrame:
    return verdicts(results)
