"""The settings that the experiments of every study have in common.

Each study defines two classes. Its settings class holds what can be set under `studies.NAME` in
the config. Its experiment class combines those settings with `Experiment` or `DataExperiment`, and
describes one entry of the config's `experiments`.
"""

from collections.abc import Iterable
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from dgflow.core.schema import Choices, Name, Seed, Strict
from dgflow.experiments.unit import ExperimentUnit

Margin = Annotated[float, Field(ge=0, le=100)]
"""The smallest difference that matters in practice, in percentage points."""

Alpha = Annotated[float, Field(gt=0, le=0.5)]
"""A significance level."""


class PartitionSettings(Strict):
    """The settings that divide each domain into a training part and a test part."""

    test_fraction: Annotated[float, Field(gt=0, lt=1)] = 0.2
    stratify: bool = True

    @model_validator(mode="before")
    @classmethod
    def _refuse_ablations_outside_compare(cls, values: Any) -> Any:
        if isinstance(values, dict) and "ablate" in values and "ablate" not in cls.model_fields:
            raise ValueError(
                "`ablate` works only in the study `compare`. Move it to an experiment with "
                "`study: compare`, and list the algorithm under that experiment's `methods`"
            )
        return values


class Experiment(Strict):
    """One entry of the config's `experiments`, with its defaults filled in."""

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
    """An experiment that is run on each of its datasets with each of its backbones."""

    datasets: Choices[Name]
    backbones: Choices[Name]
    held_out: Choices[Name] | None = None
    """The domains to test on. By default, each that is large enough is held out in turn."""
    train_fraction: dict[Name, Annotated[float, Field(gt=0, le=1)]] = {}
    """The fraction of a domain's training examples to use, keyed by domain."""

    def named_domains(self) -> dict[str, Iterable[str]]:
        """Return the domains that each setting mentions, so that planning can check they exist."""
        return {"held_out": self.held_out or (), "train_fraction": self.train_fraction}

    def needs_three_domains(self) -> tuple[str, str] | None:
        """Say why this experiment cannot run on a dataset with only two domains.

        Returns
        -------
        tuple of (str, str), or None
            The setting that is responsible and the feature that needs a third domain, both for
            the error message. None means that two domains are enough.
        """
        return None
