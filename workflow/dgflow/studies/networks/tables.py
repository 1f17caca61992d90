"""The listing that every study of networks contributes to."""

from typing import Any

import pandas as pd

from dgflow.studies.networks.results import NetworkResults
from dgflow.studies.shared.results import ReportData


def trials(results: ReportData[NetworkResults[Any]]) -> pd.DataFrame:
    """List every trial at its best checkpoint, with its hyperparameters."""
    return results.concat_frames(NetworkResults.trials)
