import pandas as pd

from dgflow.studies.shared.results import StudyResults
from dgflow.studies.simulation.jobs import SimulationRun
from dgflow.studies.simulation.settings import SimulationExperiment


class SimulationResults(StudyResults[SimulationExperiment]):
    experiment_class = SimulationExperiment

    def caveats(self) -> list[str]:
        return ["The simulation's data are synthetic."]

    def paths(self) -> pd.DataFrame:
        runs = map(SimulationRun.read, self.files)
        return pd.DataFrame({"seed": r.settings.seed, **vars(p)} for r in runs for p in r.paths)

    def method_scores(self) -> pd.DataFrame:
        runs = map(SimulationRun.read, self.files)
        return pd.DataFrame({"seed": r.settings.seed, **vars(p)} for r in runs for p in r.methods)
