"""Defines the config's schema, merges config files over the defaults, and validates the result."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, Field, ValidationError, create_model
from pydantic_core import ErrorDetails

from dgflow.core.errors import config_error, require_known, suggest
from dgflow.core.layout import DEFAULT_CONFIG
from dgflow.core.schema import Choices, Count, Name, Precision, Seed, Strict
from dgflow.experiments.settings import Alpha, DataExperiment, Experiment, Margin
from dgflow.inputs.backbone_names import checked_backbones
from dgflow.inputs.settings import BackboneEntry, DatasetEntry
from dgflow.pipeline.yaml_file import read_yaml
from dgflow.studies.registry import STUDIES
from dgflow.studies.shared.display_settings import check_display_names

Model = TypeVar("Model", bound=BaseModel)

REPLACEABLE_BACKBONES = ("dinov2_base",)
"""A config's own entry of such a name replaces the catalogue's, if it gives a `library`.

A config may be older than these entries, and would change its meaning by inheriting from them.
"""

_STUDY_FIELDS: dict[str, Any] = {
    name: (study.settings, Field(default_factory=study.settings)) for name, study in STUDIES.items()
}
StudyDefaults = create_model("StudyDefaults", __base__=Strict, **_STUDY_FIELDS)
"""The config's `studies` block has a field for each study, with defaults for its experiments."""


class ClaimSettings(Strict):
    """The config's `claims` block, which sets how much evidence a verdict needs."""

    margin: Margin = 1.0
    alpha: Alpha = 0.05
    same_dataset: dict[Name, Name] = {}
    """Datasets that are versions of another. In the verdicts across datasets, they count as it."""


class AlgorithmEntry(Strict):
    """One entry of the config's `algorithms`, which names a user's own Python file."""

    path: Name


class Config(Strict):
    """The whole config. docs/reference/configuration.md explains each key."""

    data_dir: Name = "data"
    device: Literal["auto", "cpu", "cuda"] = "auto"
    precision: Precision = "auto"
    deterministic: bool = True
    workers: Count = 4
    image_cache_gb: Annotated[float, Field(ge=0)] = 4
    max_memory_gb: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    max_hours: Annotated[float, Field(gt=0, allow_inf_nan=False)] = 24
    seeds: Choices[Seed] | None = None
    experiments: Annotated[list[dict[str, Any]], Field(min_length=1)]
    """The entries are kept as the user wrote them. `experiments_of` completes and checks them."""
    studies: StudyDefaults = Field(default_factory=StudyDefaults)  # type: ignore[valid-type]
    claims: ClaimSettings = Field(default_factory=ClaimSettings)
    display_names: dict[Name, Name] = {}
    display_order: list[Name] = []
    datasets: dict[Name, DatasetEntry] = {}
    backbones: dict[Name, BackboneEntry] = {}
    algorithms: dict[Name, AlgorithmEntry] = {}

    @property
    def max_minutes(self) -> int:
        """Return `max_hours` in whole minutes, which is the unit of a job's time limit."""
        return max(1, round(self.max_hours * 60))


def load_config(files: Iterable[Path] = (), overrides: Mapping[str, Any] | None = None) -> Config:
    """Read and validate the config.

    dgflow's default config is read first, then `config.yaml` in the current folder if there is
    one, then `files`, and last `overrides`. Where two of them set a key, the later one wins.

    Parameters
    ----------
    files
        Further YAML files, such as those given with `--configfile`.
    overrides
        Values in the same nested form as a config file's.
    """
    paths = []
    project_config = Path("config.yaml")
    if project_config.is_file() and not project_config.samefile(DEFAULT_CONFIG):
        paths.append(project_config)
    paths.extend(files)

    values = read_yaml(DEFAULT_CONFIG)
    layers = [*map(read_yaml, paths), overrides or {}]
    for name in REPLACEABLE_BACKBONES:
        if any(_defines_backbone(layer, name) for layer in layers):
            values["backbones"].pop(name, None)
    for layer in layers:
        values = _merge(values, layer)
    config = validated(Config, values, "")
    check_display_names(config.display_names)
    return config


def _defines_backbone(values: Mapping[str, Any], name: str) -> bool:
    """Return whether a config, which has not been validated yet, gives a backbone's library."""
    match values:
        case {"backbones": dict(backbones)}:
            entry = backbones.get(name)
            return isinstance(entry, dict) and "library" in entry
    return False


def experiments_of(config: Config) -> dict[str, Experiment]:
    """Return the validated experiments, keyed by their place in the config: `experiments[0]`."""
    experiments = {}
    for index, entry in enumerate(config.experiments):
        key = f"experiments[{index}]"
        experiments[key] = _build_experiment(entry, key, config)
    return experiments


def _build_experiment(entry: Mapping[str, Any], key: str, config: Config) -> Experiment:
    """Fill in the defaults of one entry of `experiments`, and validate it."""
    study_name = str(entry.get("study", ""))
    if study_name not in STUDIES:
        problem = f"unknown study '{study_name}'" if study_name else "missing"
        raise config_error(f"{key}.study", f"{problem}. {suggest(study_name, STUDIES)}")
    study = STUDIES[study_name]

    study_settings: Strict = getattr(config.studies, study_name)
    defaults = study_settings.model_dump()
    defaults["name"] = study_name
    defaults["seeds"] = config.seeds or list(range(study.default_seeds))
    experiment = validated(study.experiment, _merge(defaults, entry), key)

    if isinstance(experiment, DataExperiment):
        require_known(f"{key}.datasets", "dataset", experiment.datasets, config.datasets)
        backbones = checked_backbones(f"{key}.backbones", experiment.backbones, config.backbones)
        experiment = experiment.model_copy(update={"backbones": backbones})
    return experiment


def _merge(base: dict[str, Any], updates: Mapping[str, Any]) -> dict[str, Any]:
    """Return `base` with `updates` applied. Nested mappings are merged, and lists are replaced."""
    merged = dict(base)
    for key, value in updates.items():
        # YAML reads a block with nothing in it as None, which must not erase the defaults.
        if isinstance(base.get(key), dict) and isinstance(value, Mapping | None):
            merged[key] = _merge(base[key], value or {})
        else:
            merged[key] = value
    return merged


def validated(model: type[Model], values: dict[str, Any], key: str) -> Model:
    """Build a block of the config, or raise a one-line error about its first invalid value.

    Parameters
    ----------
    model
        The block's pydantic class.
    values
        The block's keys and values.
    key
        The block's place in the config, such as `experiments[0]`. It is empty for the top level.
    """
    try:
        return model.model_validate(values)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        raise config_error(_locate_error(error, key), _describe_error(error)) from None


def _locate_error(error: ErrorDetails, block_key: str) -> str:
    """Return the full key of the invalid value, such as `experiments[0].seeds[1]`."""
    location = list(error["loc"])
    if error["type"] == "unknown_key":
        location.append(str(error["ctx"]["key"]))
    key = block_key
    for part in location:
        if isinstance(part, int):
            key += f"[{part}]"
        # Parts such as `<list>`, a tag of a union, and `[key]` are not in the user's file.
        elif not part.startswith(("<", "[")):
            key += f".{part}"
    return key.lstrip(".")


def _describe_error(error: ErrorDetails) -> str:
    """Reword one of pydantic's messages for someone who is editing a YAML file."""
    value = error["input"]
    message = error["msg"].removeprefix("Value error, ").replace("Input should", "should")
    match error["type"]:
        case "literal_error":
            choices = re.findall(r"'([^']*)'", error["ctx"]["expected"])
            problem = "should not be empty" if value is None else f"'{value}' is not a choice"
            return f"{problem}. {suggest(value or '', choices)}"
        case "missing":
            return "missing."
        case "model_type" | "dict_type":
            return f"should be a mapping of `key: value`, not {value!r}."
        case "too_short":
            return "should not be empty."
        case "value_error":
            return message if message.endswith((".", "?")) else f"{message}."
        case "unknown_key":
            return message
        case _:
            shown_value = "empty" if value is None else value
            return f"{message}, not {shown_value}."
