"""The settings that a config can give to the study `variance`."""

from collections.abc import Iterable
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from dgflow.core.schema import Choices, Name, Positive
from dgflow.networks.settings import NetworkExperiment, NetworkSettings, Trials
from dgflow.studies.shared.settings import VerdictSettings


class VarianceSettings(NetworkSettings):
    """The study's settings, which docs/reference/configuration.md describes."""

    trials: Trials = 20
    methods: Choices[Name] = ["ERM", "RVP", "VREx", "WeightingCorrection"]
    batches: Choices[Literal["balanced", "proportional"]] = ["balanced", "proportional"]
    min_per_domain: Annotated[int, Field(ge=2)] = 2
    anchor: dict[Name, Positive] = {}
    group_by: Literal["domain", "class"] = "domain"
    id_accuracy: Literal["pooled", "mean"] = "pooled"
    test_mixture: dict[Name, Annotated[float, Field(ge=0)]] = {}
    loss_clip: Positive | None = None

    @model_validator(mode="after")
    def _check_anchor(self) -> Self:
        if self.anchor and self.group_by == "class":
            raise ValueError("`anchor` weighs domains, so it cannot go with `group_by: class`")
        return self


class VarianceExperiment(VarianceSettings, NetworkExperiment, VerdictSettings):
    """One entry of the config's `experiments` that has `study: variance`."""

    def named_domains(self) -> dict[str, Iterable[str]]:
        """Return the domains that each setting names, so that they can be checked to exist."""
        return super().named_domains() | {"anchor": self.anchor, "test_mixture": self.test_mixture}

    def needs_three_domains(self) -> tuple[str, str]:
        """Return the key and the purpose that the error names if there are only two domains."""
        return "study", "a variance between source domains"
