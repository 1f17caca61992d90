import pandas as pd

from dgflow.studies.shared.findings import Results
from dgflow.studies.shared.jobs import Exhibit
from dgflow.studies.simulation.results import SimulationFindings


@Exhibit("listing")
def simulation_paths(results: Results[SimulationFindings]) -> pd.DataFrame:
    return results.joined(SimulationFindings.paths).assign(data="synthetic")


@Exhibit("listing")
def simulation_methods(results: Results[SimulationFindings]) -> pd.DataFrame:
    return results.joined(SimulationFindings.methods).assign(data="synthetic")
