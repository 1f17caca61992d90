from dgflow.core.typed_json import decode
from dgflow.jobs.job import Cost
from dgflow.studies.networks.algorithms import Algorithms
from dgflow.studies.shared.jobs import Row
from dgflow.studies.shared.study import CellPlan, Study
from dgflow.studies.simulation.jobs import METHODS, Simulate, WorldSettings
from dgflow.studies.simulation.settings import SimulationExperiment, SimulationSettings


def plan(cell: CellPlan[SimulationExperiment]) -> None:
    world, algorithms = decode(WorldSettings, cell.experiment.model_dump()), Algorithms({})
    cell.rows = [Row(name, "", algorithms.find(cell.key, name).rank) for name in METHODS]
    values = max(world.domain_counts) * max(world.domain_sizes) * world.dimensions
    cost = Cost(1500 + 200e-6 * values, 20 + values / 1e6, seconds=1 + values / 5e5)
    for seed in cell.experiment.seeds:
        cell.add_run(Simulate(world, seed), {}, cost, seed=seed)


STUDY = Study("Simulation", SimulationSettings, SimulationExperiment, 10, plan)
