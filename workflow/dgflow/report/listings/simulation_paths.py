"""The gap, its bound and the true risk at every C, on synthetic domains."""

import pandas as pd

from dgflow.report.results import Results
from dgflow.report.simulation_results import simulated

STUDIES = ("simulation",)


def build(results: Results) -> pd.DataFrame:
    return results.joined(lambda cell: simulated(cell, "paths")).assign(data="synthetic")
