from typing import Annotated

from pydantic import Field

from dgflow.core.schema import Choices, Count, Name
from dgflow.networks.settings import NetworkExperiment, NetworkSettings


class ComplexitySettings(NetworkSettings):
    algorithms: Choices[Name] = ["CORAL", "ERM", "IRM", "MMD", "Mixup", "RSC", "SD", "VREx"]
    curve_steps: Annotated[int, Field(ge=0)] | None = None
    curve_points: Count = 50


class ComplexityExperiment(ComplexitySettings, NetworkExperiment):
    pass
