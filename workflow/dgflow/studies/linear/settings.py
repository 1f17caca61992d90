from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from dgflow.core.schema import Choices, ChoicesOrNone, Count, Exponent
from dgflow.experiments.settings import DataExperiment, PartitionSettings

LinearRule = Literal["domain_wise", "instance_wise", "oracle"]


class LinearSettings(PartitionSettings):
    log2_c: Choices[Exponent] = list(range(-10, 11))
    selection: Choices[LinearRule] = ["domain_wise", "instance_wise", "oracle"]
    folds: Annotated[int, Field(ge=2)] | None = None
    solver: Literal["path", "liblinear"] = "path"
    loss: Literal["squared_hinge", "hinge"] = "squared_hinge"
    multiclass: Literal["ovr", "crammer_singer"] = "ovr"
    intercept_scaling: Annotated[float, Field(ge=0)] = 1.0
    normalise: Literal["none", "l2", "standard"] = "none"
    delta: Annotated[float, Field(gt=0, lt=0.5)] = 0.05
    domain_counts: ChoicesOrNone[Count] = []
    example_counts: ChoicesOrNone[Count] = []

    @model_validator(mode="after")
    def _solver_fits(self) -> Self:
        if self.solver == "path" and (self.loss, self.multiclass) != ("squared_hinge", "ovr"):
            raise ValueError("another `loss` or `multiclass` needs `solver: liblinear`")
        return self


class LinearExperiment(DataExperiment, LinearSettings):
    def needs_three_domains(self) -> tuple[str, str] | None:
        return ("selection", "domain_wise") if "domain_wise" in self.selection else None
