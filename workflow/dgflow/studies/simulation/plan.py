"""Plans the study `simulation`, which has one job for each seed."""

from dgflow.core.typed_json import decode
from dgflow.experiments.plan import UnitPlan
from dgflow.experiments.unit import MethodSpec
from dgflow.jobs.job import Cost
from dgflow.networks.algorithms import Algorithms
from dgflow.studies.simulation.jobs import METHODS, Simulate, WorldSettings
from dgflow.studies.simulation.settings import SimulationExperiment

# A job's cost grows with the number of feature values in its largest training set.
BASE_MEMORY_MB = 1500
MEMORY_MB_PER_VALUE = 200e-6
BASE_MINUTES_ALLOWED = 20
VALUES_PER_MINUTE_ALLOWED = 1e6
BASE_SECONDS_EXPECTED = 1
VALUES_PER_SECOND_EXPECTED = 5e5


def plan(unit: UnitPlan[SimulationExperiment]) -> None:
    """Add one `Simulate` job for each seed."""
    # The methods take their ranks from the algorithms of the same names, to have the same colours.
    algorithms = Algorithms({})
    unit.methods = [
        MethodSpec(algorithm=name, batches="", rank=algorithms.find(unit.config_path, name).rank)
        for name in METHODS
    ]
    world = decode(WorldSettings, unit.experiment.model_dump())
    for seed in unit.experiment.seeds:
        unit.add_run(Simulate(world, seed), inputs={}, cost=_cost(world), seed=seed)


def _cost(world: WorldSettings) -> Cost:
    n_values = max(world.domain_counts) * max(world.domain_sizes) * world.dimensions
    return Cost(
        mem_mb=BASE_MEMORY_MB + MEMORY_MB_PER_VALUE * n_values,
        minutes=BASE_MINUTES_ALLOWED + n_values / VALUES_PER_MINUTE_ALLOWED,
        seconds=BASE_SECONDS_EXPECTED + n_values / VALUES_PER_SECOND_EXPECTED,
    )
