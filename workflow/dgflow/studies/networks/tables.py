from typing import Any

import pandas as pd

from dgflow.studies.networks.results import NetworkResults
from dgflow.studies.shared.results import ReportData


def trials(results: ReportData[NetworkResults[Any]]) -> pd.DataFrame:
    return results.joined(NetworkResults.trials)
