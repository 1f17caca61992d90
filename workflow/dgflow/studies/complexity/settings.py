"""The config keys of the study `complexity`."""

from typing import Annotated

from pydantic import Field

from dgflow.core.schema import Choices, Count, Name
from dgflow.networks.settings import NetworkExperiment, NetworkSettings
from dgflow.studies.shared.settings import VerdictSettings


class ComplexitySettings(NetworkSettings):
    """The config's block `studies.complexity`. An experiment may override any of its keys."""

    algorithms: Choices[Name] = ["CORAL", "ERM", "IRM", "MMD", "Mixup", "RSC", "SD", "VREx"]
    curve_steps: Annotated[int, Field(ge=0)] | None = None
    """The length of the long ERM run. None scales the paper's with `steps`, and 0 skips the run."""
    curve_points: Count = 50
    """The number of checkpoints at which the long ERM run is measured."""


class ComplexityExperiment(ComplexitySettings, NetworkExperiment, VerdictSettings):
    """An entry of the config's `experiments` with `study: complexity`."""
