from collections import Counter
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Discriminator, Field, Tag, model_validator

from dgflow.core.errors import suggest
from dgflow.core.schema import Choices, ChoicesOrNone, Count, Exponent, Name, Strict
from dgflow.evaluation.metrics import METRICS
from dgflow.experiments.settings import Alpha, Margin
from dgflow.networks.settings import (
    DomainsPerBatch,
    NetworkExperiment,
    NetworkSettings,
    Trials,
)


class Folds(Strict):
    folds: Annotated[int, Field(ge=2)]


class NamedSplit(Strict):
    name: Name | None = None
    train: Choices[Name] | None = None
    validation: ChoicesOrNone[Name] = []
    test: Choices[Name]

    @model_validator(mode="after")
    def _has_one_role_a_domain(self) -> Self:
        for domain, count in Counter([*(self.train or ()), *self.validation, *self.test]).items():
            if count > 1:
                raise ValueError(f"'{domain}' is in more than one of train, validation and test")
        return self


def _known_metric(name: str) -> str:
    if name not in METRICS:
        raise ValueError(f"'{name}' is not a choice. {suggest(name, METRICS).removesuffix('.')}")
    return name


def _kind_of_splits(value: Any) -> str:
    if isinstance(value, dict | Folds):
        return "<folds>"
    return "<list>" if isinstance(value, list) else "<word>"


Splits = Annotated[
    Annotated[Literal["auto", "leave_one_out", "single_source"], Tag("<word>")]
    | Annotated[Folds, Tag("<folds>")]
    | Annotated[list[NamedSplit], Field(min_length=1), Tag("<list>")],
    Discriminator(_kind_of_splits),
]
FineTuning = Annotated[
    Annotated[bool, Tag("<one>")] | Annotated[Literal["both"], Tag("<both>")],
    Discriminator(lambda value: "<both>" if value == "both" else "<one>"),
]


class CompareSettings(NetworkSettings):
    methods: Choices[Name] = ["CORAL", "ERM", "linear"]
    baseline: Name | None = None
    metric: Annotated[str, AfterValidator(_known_metric)] = "accuracy"
    splits: Splits = "auto"
    margin: Margin | None = None
    alpha: Alpha | None = None
    normalise: Literal["auto", "none", "l2", "standard"] = "auto"
    log2_c: Choices[Exponent] = list(range(-10, 11))
    trials: Trials = 3
    halving: bool = True
    steps: Count = 1000
    domains_per_batch: DomainsPerBatch = 10
    finetune: FineTuning = False  # type: ignore[assignment]
    selection: Choices[Literal["training_domain"]] = ["training_domain"]  # type: ignore[assignment]


class CompareExperiment(CompareSettings, NetworkExperiment):
    pass
