"""The spec of the study's job, and what it writes."""

from dataclasses import dataclass

from dgflow.jobs.job import Spec
from dgflow.jobs.record import Record

METHODS = ("ERM", "WeightingCorrection", "RVP")


@dataclass(frozen=True)
class WorldSettings:
    domain_counts: tuple[int, ...]
    domain_sizes: tuple[int, ...]
    dimensions: int
    shift: float
    imbalance: float
    penalty: float
    log2_c: tuple[int, ...]
    delta: float


@dataclass(frozen=True)
class Simulate(Spec):
    KIND = "simulation_run"
    OUTPUTS = ("results/runs/{experiment}/seed{seed}.simulation.json",)
    RUN = "dgflow.studies.simulation.world:simulate"

    world: WorldSettings
    seed: int


@dataclass(frozen=True)
class PathPoint:
    accuracy: float
    bound: float
    converged: bool
    domain_size: int
    domains: int
    gap: float
    log2_c: int
    true_risk: float


@dataclass(frozen=True)
class MethodPoint:
    converged: bool
    domain_size: int
    domains: int
    id_accuracy: float
    method: str
    ood_accuracy: float


@dataclass(frozen=True)
class SimulationRun(Record):
    settings: Simulate
    paths: list[PathPoint]
    methods: list[MethodPoint]
