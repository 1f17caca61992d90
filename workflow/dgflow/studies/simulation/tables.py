import pandas as pd

from dgflow.studies.shared.results import ReportData
from dgflow.studies.simulation.results import SimulationResults


def simulation_paths(results: ReportData[SimulationResults]) -> pd.DataFrame:
    return results.joined(SimulationResults.paths).assign(data="synthetic")


def simulation_methods(results: ReportData[SimulationResults]) -> pd.DataFrame:
    return results.joined(SimulationResults.method_scores).assign(data="synthetic")
