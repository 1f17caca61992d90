"""The strict model and the field types that the whole config is made of."""

from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic_core import PydanticCustomError

from dgflow.core.errors import suggest
from dgflow.core.names import tidy

T = TypeVar("T")
Precision = Literal["auto", "float32", "bfloat16"]


class Strict(BaseModel):
    model_config = ConfigDict(
        coerce_numbers_to_str=True, allow_inf_nan=False, frozen=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                context = {"key": key, "advice": suggest(key, cls.model_fields)}
                raise PydanticCustomError("unknown_key", "unknown key. {advice}", context)
        return given


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str | int | float) else value


def _as_set(values: list[Any]) -> list[Any]:
    return sorted(set(values))


Name = Annotated[str, AfterValidator(tidy), Field(min_length=1)]
Count = Annotated[int, Field(ge=1)]
Seed = Annotated[int, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
Exponent = Annotated[int, Field(ge=-30, le=30)]
# Sorted, so that the order in which a user lists things changes nothing.
ChoicesOrNone = Annotated[list[T], BeforeValidator(_as_list), AfterValidator(_as_set)]
Choices = Annotated[
    list[T], Field(min_length=1), BeforeValidator(_as_list), AfterValidator(_as_set)
]
