"""The settings of the study `compare`. docs/reference/configuration.md describes each."""

from collections import Counter
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, Tag, model_validator

from dgflow.core.errors import suggest
from dgflow.core.schema import Choices, ChoicesOrNone, Name, Strict
from dgflow.evaluation.metrics import METRICS
from dgflow.experiments.settings import Alpha, Margin
from dgflow.methods.settings import MethodExperiment, MethodSettings
from dgflow.networks.settings import HyperparameterValue


class Folds(Strict):
    """Asks for the domains to be tested in this many groups."""

    folds: Annotated[int, Field(ge=2)]


class Forward(Strict):
    """Asks for forward splits, and lists the domains from earliest to latest."""

    forward: list[Name]

    @model_validator(mode="after")
    def _check_each_domain_has_one_place(self) -> Self:
        for domain, count in Counter(self.forward).items():
            if count > 1:
                raise ValueError(f"'{domain}' is listed more than once")
        return self


class NamedSplit(Strict):
    """A split that the user spells out. By default it trains on every domain not named."""

    name: Name | None = None
    train: Choices[Name] | None = None
    validation: ChoicesOrNone[Name] = []
    test: Choices[Name]

    @model_validator(mode="after")
    def _check_each_domain_has_one_role(self) -> Self:
        counts = Counter([*(self.train or ()), *self.validation, *self.test])
        for domain, count in counts.items():
            if count > 1:
                raise ValueError(f"'{domain}' is in more than one of train, validation and test")
        return self


def _check_metric(name: str) -> str:
    choices = ["auto", *METRICS]
    if name not in choices:
        raise ValueError(f"'{name}' is not a choice. {suggest(name, choices)}")
    return name


def _form_of_splits(value: Any) -> str:
    if isinstance(value, Forward) or (isinstance(value, dict) and "forward" in value):
        return "<order>"
    if isinstance(value, dict | Folds):
        return "<folds>"
    return "<list>" if isinstance(value, list) else "<word>"


# The tags make pydantic report the errors of the form that was meant, and not of all four.
Splits = Annotated[
    Annotated[Literal["auto", "leave_one_out", "single_source", "forward"], Tag("<word>")]
    | Annotated[Forward, Tag("<order>")]
    | Annotated[Folds, Tag("<folds>")]
    | Annotated[list[NamedSplit], Field(min_length=1), Tag("<list>")],
    Discriminator(_form_of_splits),
]


def _require_several_values(values: Any) -> Any:
    if not isinstance(values, list | tuple) or len(values) < 2:
        raise ValueError(
            "should list at least two values, as in `ablate: {CORAL.gamma: [0.1, 1, 10]}`. "
            "To set a single value or a range, use `search`"
        )
    return values


AblatedValues = Annotated[list[HyperparameterValue], BeforeValidator(_require_several_values)]


class CompareSettings(MethodSettings):
    """What is compared, on which splits, and how the result is judged."""

    methods: Choices[Name] = ["CORAL", "ERM", "linear"]
    baseline: Name | None = None
    ablate: dict[str, AblatedValues] = {}
    metric: Annotated[str, AfterValidator(_check_metric)] = "auto"
    splits: Splits = "auto"
    recommend: Literal["simplest", "best"] = "simplest"
    margin: Margin | None = None
    alpha: Alpha | None = None

    @property
    def is_forward(self) -> bool:
        """Whether each split trains on earlier domains and tests on the next."""
        return self.splits == "forward" or isinstance(self.splits, Forward)


class CompareExperiment(CompareSettings, MethodExperiment):
    """An entry under the config's `experiments` whose study is `compare`."""
