"""The results of the study `simulation` as data frames, and its two CSV listings."""

from dataclasses import asdict

import pandas as pd

from dgflow.studies.shared.results import ReportData, StudyResults
from dgflow.studies.simulation.jobs import SimulationRun
from dgflow.studies.simulation.settings import SimulationExperiment


class SimulationResults(StudyResults[SimulationExperiment]):
    """The runs of one `simulation` experiment."""

    experiment_class = SimulationExperiment

    def caveats(self) -> list[str]:
        """Return the note that goes with everything made from these results."""
        return ["The simulation's data are synthetic."]

    def paths(self) -> pd.DataFrame:
        """Return a row for each fitted SVC, with its seed and the fields of `PathPoint`."""
        rows = []
        for file in self.files:
            run = SimulationRun.read(file)
            rows += [{"seed": run.settings.seed, **asdict(point)} for point in run.paths]
        return pd.DataFrame(rows)

    def method_scores(self) -> pd.DataFrame:
        """Return a row for each fit of a method, with its seed and the fields of `MethodPoint`."""
        rows = []
        for file in self.files:
            run = SimulationRun.read(file)
            rows += [{"seed": run.settings.seed, **asdict(point)} for point in run.methods]
        return pd.DataFrame(rows)


def simulation_paths(results: ReportData[SimulationResults]) -> pd.DataFrame:
    """List the fitted SVCs of all experiments."""
    return results.concat_frames(SimulationResults.paths).assign(data="synthetic")


def simulation_methods(results: ReportData[SimulationResults]) -> pd.DataFrame:
    """List the accuracies of ERM and of the variance penalties in all experiments."""
    return results.concat_frames(SimulationResults.method_scores).assign(data="synthetic")
