"""The config's schema; merging files over the defaults, and checking the result."""

import re
from collections.abc import Iterable, Mapping
from functools import reduce
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, Field, ValidationError, create_model

from dgflow.core.errors import config_error, require_known, suggest
from dgflow.core.layout import DEFAULT_CONFIG
from dgflow.core.schema import Choices, Count, Name, Precision, Seed, Strict
from dgflow.experiments.settings import Alpha, DataExperiment, Experiment, Margin
from dgflow.inputs.settings import BackboneEntry, DatasetEntry
from dgflow.pipeline.yaml_file import read_yaml
from dgflow.studies.registry import STUDIES

Model = TypeVar("Model", bound=BaseModel)

_BLOCKS: Any = {n: (s.settings, Field(default_factory=s.settings)) for n, s in STUDIES.items()}
StudyDefaults = create_model("StudyDefaults", __base__=Strict, **_BLOCKS)


class ClaimSettings(Strict):
    margin: Margin = 1.0
    alpha: Alpha = 0.05


class AlgorithmEntry(Strict):
    path: Name


class Config(Strict):
    data_dir: Name = "data"
    device: Literal["auto", "cpu", "cuda"] = "auto"
    precision: Precision = "auto"
    deterministic: bool = True
    workers: Count = 4
    image_cache_gb: Annotated[float, Field(ge=0)] = 4
    seeds: Choices[Seed] | None = None
    experiments: Annotated[list[dict[str, Any]], Field(min_length=1)]
    """As written; `experiments_of` completes and checks each."""
    studies: StudyDefaults = Field(default_factory=StudyDefaults)  # type: ignore[valid-type]
    claims: ClaimSettings = Field(default_factory=ClaimSettings)
    display_names: dict[Name, Name] = {}
    datasets: dict[Name, DatasetEntry] = {}
    backbones: dict[Name, BackboneEntry] = {}
    algorithms: dict[Name, AlgorithmEntry] = {}


def load_config(files: Iterable[Path] = (), overrides: Mapping[str, Any] | None = None) -> Config:
    """The defaults, then `./config.yaml`, then `files`, then `overrides`."""
    own = Path("config.yaml")
    local = [own] if own.is_file() and not own.samefile(DEFAULT_CONFIG) else []
    layers = [*map(read_yaml, (DEFAULT_CONFIG, *local, *files)), dict(overrides or {})]
    return validated(Config, reduce(_merged, layers), "")


def experiments_of(config: Config) -> dict[str, Experiment]:
    """Each experiment with its study's settings filled in, by its key in the config."""
    experiments: dict[str, Experiment] = {}
    for index, written in enumerate(config.experiments):
        key, study = f"experiments[{index}]", str(written.get("study", ""))
        if study not in STUDIES:
            fault = f"unknown study '{study}'" if study else "missing"
            raise config_error(f"{key}.study", f"{fault}. {suggest(study, STUDIES)}")
        settings = getattr(config.studies, study)
        defaults = {
            "name": study,
            "seeds": config.seeds or list(range(STUDIES[study].default_seeds)),
        }
        given = _merged(settings.model_dump() | defaults, written)
        experiments[key] = experiment = validated(STUDIES[study].experiment, given, key)
        if isinstance(experiment, DataExperiment):
            require_known(f"{key}.datasets", "dataset", experiment.datasets, config.datasets)
            require_known(f"{key}.backbones", "backbone", experiment.backbones, config.backbones)
    return experiments


def _merged(below: dict[str, Any], above: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(below)
    for key, value in above.items():
        if isinstance(below.get(key), dict) and isinstance(value, Mapping | None):
            merged[key] = _merged(below[key], value or {})
        else:
            merged[key] = value
    return merged


def validated(model: type[Model], given: dict[str, Any], key: str) -> Model:
    try:
        return model.model_validate(given)
    except ValidationError as invalid:
        error = invalid.errors()[0]
    context, value = error.get("ctx", {}), error["input"]
    for part in (*error["loc"], *([str(context["key"])] if "key" in context else [])):
        if isinstance(part, int):
            key += f"[{part}]"
        elif not part.startswith(("<", "[")):
            key += f".{part}"
    message = error["msg"].removeprefix("Value error, ").replace("Input should", "should")
    if error["type"] == "literal_error":
        choices = re.findall(r"'([^']*)'", context["expected"])
        fault = "should not be empty" if value is None else f"'{value}' is not a choice"
        message = f"{fault}. {suggest(value or '', choices)}"
    elif error["type"] == "missing":
        message = "missing."
    elif error["type"] in ("model_type", "dict_type"):
        message = f"should be a mapping of `key: value`, not {value!r}."
    elif error["type"] == "too_short":
        message = "should not be empty."
    elif error["type"] == "value_error":
        message += "."
    elif error["type"] != "unknown_key":
        message += f", not {'empty' if value is None else value}."
    raise config_error(key.lstrip("."), message)
