"""The job of the study `simulation`, and the record that it writes."""

from dataclasses import dataclass

from dgflow.jobs.job import Spec
from dgflow.jobs.record import Record

METHODS = ("ERM", "WeightingCorrection", "RVP")


@dataclass(frozen=True)
class WorldSettings:
    """The settings that a simulation's results depend on.

    Parameters
    ----------
    domain_counts, domain_sizes : tuple of int
        The numbers of training domains, and of examples in a domain. Every pair is simulated.
    dimensions : int
        The number of features.
    shift : float
        How much the domains' means differ.
    imbalance : float
        The σ of the log-normal distribution of domain sizes, when the `METHODS` are compared.
    penalty : float
        The weight λ of the variance penalty.
    log2_c : tuple of int
        The values of log₂ C at which the SVC is fitted.
    delta : float
        The probability δ with which the bound may fail.
    """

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
    """The job that runs the whole simulation for one seed."""

    KIND = "simulation_run"
    OUTPUTS = ("results/runs/{experiment}/seed{seed}.simulation.json",)
    RUN = "dgflow.studies.simulation.world:simulate"

    world: WorldSettings
    seed: int


@dataclass(frozen=True)
class PathPoint:
    """The result of one SVC, fitted at `log2_c` on `domains` domains of `domain_size` examples.

    `accuracy` and `true_risk`, the squared hinge loss, are measured on new domains. `gap` is the
    ramp risk on new domains minus that on the training set, and `bound` is Theorem 1's bound on it.
    """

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
    """The result of one method, fitted on `domains` domains with a mean size of `domain_size`.

    `id_accuracy` is measured on new examples of those domains, and `ood_accuracy` on new domains.
    """

    converged: bool
    domain_size: int
    domains: int
    id_accuracy: float
    method: str
    ood_accuracy: float


@dataclass(frozen=True)
class SimulationRun(Record):
    """The stored results of one `Simulate` job."""

    settings: Simulate
    paths: list[PathPoint]
    methods: list[MethodPoint]
