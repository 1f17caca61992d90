"""The config as a whole."""

from typing import Annotated, Any, Literal

from pydantic import Field

from dgflow.config.base import Choices, Name, Seed, Strict
from dgflow.config.catalogue import Backbone, Dataset, OwnAlgorithm
from dgflow.config.studies import Studies


class Claims(Strict):
    margin: Annotated[float, Field(ge=0, le=100)] = 1.0
    alpha: Annotated[float, Field(gt=0, le=0.5)] = 0.05


class Config(Strict):
    data_dir: Name = "data"
    device: Literal["auto", "cpu", "cuda"] = "auto"
    seeds: Choices[Seed] | None = None
    experiments: Annotated[list[dict[str, Any]], Field(min_length=1)]
    """As written; `dgflow.config.load` completes and checks each."""
    studies: Studies = Field(default_factory=Studies)
    claims: Claims = Field(default_factory=Claims)
    datasets: dict[Name, Dataset] = {}
    backbones: dict[Name, Backbone] = {}
    algorithms: dict[Name, OwnAlgorithm] = {}
