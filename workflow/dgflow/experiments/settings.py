"""What an experiment of any study says. A study's own settings are mixed in."""

from collections.abc import Iterable
from typing import Annotated, Self

from pydantic import Field

from dgflow.core.schema import Choices, Name, Seed, Strict
from dgflow.experiments.unit import ExperimentUnit

Margin = Annotated[float, Field(ge=0, le=100)]
Alpha = Annotated[float, Field(gt=0, le=0.5)]


class PartitionSettings(Strict):
    test_fraction: Annotated[float, Field(gt=0, lt=1)] = 0.2
    stratify: bool = True


class Experiment(Strict):
    study: str
    name: Name
    seeds: Choices[Seed]

    @classmethod
    def of_unit(cls, unit: ExperimentUnit) -> Self:
        """Return the settings of one unit, as an experiment with one dataset and backbone."""
        settings = {"study": unit.study, "name": unit.names.experiment, **unit.settings}
        if unit.names.dataset:
            settings["datasets"] = [unit.names.dataset]
            settings["backbones"] = [unit.names.backbone]
        return cls.model_validate(settings)


class DataExperiment(Experiment, PartitionSettings):
    datasets: Choices[Name]
    backbones: Choices[Name]
    held_out: Choices[Name] | None = None
    train_fraction: dict[Name, Annotated[float, Field(gt=0, le=1)]] = {}

    def named_domains(self) -> dict[str, Iterable[str]]:
        """The domains that each setting names, which must exist."""
        return {"held_out": self.held_out or (), "train_fraction": self.train_fraction}

    def needs_three_domains(self) -> tuple[str, str] | None:
        """The key to blame, and what it is that two domains are too few for."""
        return None
