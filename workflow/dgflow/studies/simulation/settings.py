"""The settings that a config can give to the study `simulation`."""

from typing import Annotated

from pydantic import Field

from dgflow.core.schema import Choices, Count, Exponent, Strict
from dgflow.experiments.settings import Experiment


class SimulationSettings(Strict):
    """The study's settings, which docs/reference/configuration.md describes."""

    domain_counts: Choices[Annotated[int, Field(ge=2, le=100_000)]] = [3, 10, 30, 100, 300, 1000]
    domain_sizes: Choices[Annotated[int, Field(ge=2, le=100_000)]] = [20, 200]
    dimensions: Count = 20
    shift: Annotated[float, Field(ge=0)] = 0.5
    imbalance: Annotated[float, Field(ge=0, le=5)] = 1.5
    penalty: Annotated[float, Field(ge=0)] = 0.3
    log2_c: Choices[Exponent] = list(range(-10, 11))
    delta: Annotated[float, Field(gt=0, lt=0.5)] = 0.05


class SimulationExperiment(Experiment, SimulationSettings):
    """One entry of the config's `experiments` that has `study: simulation`."""
