from typing import Any

import pandas as pd

from dgflow.studies.networks.results import NetworkFindings
from dgflow.studies.shared.findings import Results
from dgflow.studies.shared.jobs import Exhibit


@Exhibit("listing", needs="networks")
def trials(results: Results[NetworkFindings[Any]]) -> pd.DataFrame:
    return results.joined(NetworkFindings.trials)
