from typing import TYPE_CHECKING

import pandas as pd

from dgflow.studies.shared.findings import Findings
from dgflow.studies.simulation.jobs import SimulationRun

if TYPE_CHECKING:
    from dgflow.studies.simulation.settings import SimulationExperiment  # noqa: F401


class SimulationFindings(Findings["SimulationExperiment"]):
    def caveats(self) -> list[str]:
        return ["The simulation's data are synthetic."]

    def paths(self) -> pd.DataFrame:
        runs = map(SimulationRun.read, self.files)
        return pd.DataFrame({"seed": r.settings.seed, **vars(p)} for r in runs for p in r.paths)

    def methods(self) -> pd.DataFrame:
        runs = map(SimulationRun.read, self.files)
        return pd.DataFrame({"seed": r.settings.seed, **vars(p)} for r in runs for p in r.methods)


FINDINGS = SimulationFindings
