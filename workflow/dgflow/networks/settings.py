"""The settings that every study of networks has. docs/reference/configuration.md describes each."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Discriminator, Field, Tag, model_validator

from dgflow.core.schema import Choices, Count, Precision, Strict
from dgflow.experiments.settings import DataExperiment, PartitionSettings
from dgflow.networks.values import parse_value

PAPER_STEPS = 5001

NetworkRule = Literal["training_domain", "leave_one_domain_out", "oracle"]
DomainsPerBatch = Annotated[int, Field(ge=2)] | None
Trials = Annotated[int, Field(ge=1, le=10_000)]
HyperparameterValue = Annotated[Any, AfterValidator(parse_value)]


class Range(Strict):
    """A new range for one hyperparameter, and the value that the first trial takes."""

    default: float
    low: float
    high: float

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.low > self.high:
            raise ValueError("`low` is above `high`")
        return self


def _kind_of_search_entry(value: Any) -> str:
    """Tell pydantic which form was meant, so that it reports the errors of that form alone."""
    if isinstance(value, dict | Range):
        return "<range>"
    return "<list>" if isinstance(value, list) else "<one>"


SearchEntry = Annotated[
    Annotated[HyperparameterValue, Tag("<one>")]
    | Annotated[list[HyperparameterValue], Field(min_length=1), Tag("<list>")]
    | Annotated[Range, Tag("<range>")],
    Discriminator(_kind_of_search_entry),
]


class NetworkSettings(PartitionSettings):
    """How networks are trained and selected."""

    trials: Trials = 2
    steps: Count = PAPER_STEPS
    checkpoint_interval: Count | None = None
    hidden_units: Count = 256
    domains_per_batch: DomainsPerBatch = None
    selection: Choices[NetworkRule] = ["training_domain"]
    search: dict[str, SearchEntry] = {}
    finetune: bool = False
    tune: Literal["all", "attention", "lora"] = "all"
    keep_weights: bool = False
    precision: Precision | None = None
    spread: Literal["sample", "population"] = "sample"


class NetworkExperiment(DataExperiment, NetworkSettings):
    """An experiment of any study that trains networks."""

    @model_validator(mode="after")
    def _check_tune(self) -> Self:
        if self.tune != "all" and not self.finetune:
            raise ValueError(
                f"`tune: {self.tune}` says which weights to fine-tune, but `finetune` is false. "
                "Set `finetune: true`, or `tune: all`"
            )
        return self

    def needs_three_domains(self) -> tuple[str, str] | None:
        if "leave_one_domain_out" in self.selection:
            return "selection", "leave_one_domain_out"
        return None
