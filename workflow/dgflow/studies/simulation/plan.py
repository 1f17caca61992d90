from dgflow.core.typed_json import decode
from dgflow.experiments.plan import UnitPlan
from dgflow.experiments.unit import MethodSpec
from dgflow.jobs.job import Cost
from dgflow.networks.algorithms import Algorithms
from dgflow.studies.simulation.jobs import METHODS, Simulate, WorldSettings
from dgflow.studies.simulation.settings import SimulationExperiment


def plan(unit: UnitPlan[SimulationExperiment]) -> None:
    world, algorithms = decode(WorldSettings, unit.experiment.model_dump()), Algorithms({})
    unit.methods = [MethodSpec(name, "", algorithms.find(unit.key, name).rank) for name in METHODS]
    values = max(world.domain_counts) * max(world.domain_sizes) * world.dimensions
    cost = Cost(1500 + 200e-6 * values, 20 + values / 1e6, seconds=1 + values / 5e5)
    for seed in unit.experiment.seeds:
        unit.add_run(Simulate(world, seed), {}, cost, seed=seed)
