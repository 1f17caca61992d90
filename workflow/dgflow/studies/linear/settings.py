"""The config keys of the study `linear`. docs/reference/configuration.md explains each of them."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from dgflow.core.schema import Choices, ChoicesOrNone, Count, Exponent
from dgflow.experiments.settings import DataExperiment, PartitionSettings
from dgflow.studies.shared.settings import VerdictSettings

LinearRule = Literal["domain_wise", "instance_wise", "oracle"]


class LinearSettings(PartitionSettings):
    """The config's block `studies.linear`. An experiment may override any of its keys."""

    log2_c: Choices[Exponent] = list(range(-10, 11))
    selection: Choices[LinearRule] = ["domain_wise", "instance_wise", "oracle"]
    folds: Annotated[int, Field(ge=2)] | None = None
    """The number of folds of instance-wise selection. None gives one per source domain."""
    solver: Literal["path", "liblinear"] = "path"
    loss: Literal["squared_hinge", "hinge"] = "squared_hinge"
    multiclass: Literal["ovr", "crammer_singer"] = "ovr"
    intercept_scaling: Annotated[float, Field(ge=0)] = 1.0
    normalise: Literal["auto", "none", "l2", "standard"] = "auto"
    """The default standardises a mixed table, and in regression also unequally scaled features."""
    delta: Annotated[float, Field(gt=0, lt=0.5)] = 0.05
    """The bound on the generalisation gap holds with probability at least 1 − 2 delta."""
    domain_counts: ChoicesOrNone[Count] = []
    """The numbers of source domains to compare, at the same total of training examples."""
    example_counts: ChoicesOrNone[Count] = []
    """The totals of training examples at which `domain_counts` are compared."""

    @model_validator(mode="after")
    def _check_solver(self) -> Self:
        needs_liblinear = self.loss != "squared_hinge" or self.multiclass != "ovr"
        if needs_liblinear and self.solver == "path":
            raise ValueError("another `loss` or `multiclass` needs `solver: liblinear`")
        return self


class LinearExperiment(DataExperiment, LinearSettings, VerdictSettings):
    """An entry of the config's `experiments` with `study: linear`."""

    def needs_three_domains(self) -> tuple[str, str] | None:
        if "domain_wise" in self.selection:
            return "selection", "domain_wise"
        return None
