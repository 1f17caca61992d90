"""Checks of the backbone that a model's header describes, since anyone may have written that file.

A header can name only networks that are built into torchvision, timm and transformers, and can set
only their plain options. Nothing in it can therefore name code to run or a file to fetch.
"""

import inspect
import math
import re
from dataclasses import fields
from pathlib import Path
from typing import Any

from dgflow.backbones.description import MAX_SIZE, Encoding
from dgflow.backbones.registries import timm_config
from dgflow.core.errors import DgflowError
from dgflow.core.store import Json

# torchvision's named weights set these options in some architectures, so they must be saved.
TORCHVISION_OPTIONS = {"transform_input": bool, "aux_logits": bool, "image_size": int}

# Some transformers models read these options, although their config classes do not declare them.
UNDECLARED_OPTIONS = ("head_dim", "out_features", "out_indices", "vision_use_head")

# Any other dict could be taken for a nested config, and so bring in options that are not allowed.
DICT_OPTIONS = ("model_args", "rope_parameters", "full_attention", "sliding_attention")

# In these families of transformers models, this option is the name of a timm model.
TIMM_NAME_OPTIONS = {"timm_backbone": "backbone", "timm_wrapper": "architecture"}

# A word such as "gelu" has no slash or colon, so it is not an address or the name of a repository.
PLAIN_WORD = re.compile(r"[\w.+-]*")

# Even without weights, each layer takes time and memory to build.
COUNTS_LAYERS = re.compile(r"layers|depths?$|blocks|stages|repeats")
MAX_LAYERS = 1000


def refusal(path: Path, problem: str) -> DgflowError:
    """Return the error for a model whose backbone will not be built."""
    return DgflowError(f"the backbone in {path} cannot be loaded: {problem}")


def check_encoding(encoding: Encoding, path: Path) -> None:
    """Raise an error unless the encoding of the model at `path` is one that dgflow could write."""
    is_valid = {
        "library": encoding.library in ("torchvision", "timm", "transformers"),
        "model": isinstance(encoding.model, str),
        "weights": isinstance(encoding.weights, str),
        "image_size": type(encoding.image_size) is int and 1 <= encoding.image_size <= MAX_SIZE,
        "mean": encoding.mean is None or _are_numbers(encoding.mean, count=3),
        "std": encoding.std is None or _are_numbers(encoding.std, count=3, above=0),
        "pooling": encoding.pooling in ("class_token", "mean"),
        "shape": encoding.shape is None,
        "pixel_range": encoding.pixel_range is None or _is_range(encoding.pixel_range),
        "recipe": encoding.recipe in (1, 2),
    }
    for name, is_valid_value in is_valid.items():
        if not is_valid_value:
            raise refusal(
                path, f"its `{name}` has the unsupported value {getattr(encoding, name)!r}."
            )


def _are_numbers(values: Any, count: int, above: float = -math.inf) -> bool:
    """Return whether a value is a tuple of `count` finite numbers, all greater than `above`."""
    if not isinstance(values, tuple) or len(values) != count:
        return False
    return all(isinstance(value, int | float) and above < value < math.inf for value in values)


def _is_range(values: Any) -> bool:
    return _are_numbers(values, count=2) and values[0] < values[1]


def check_options(encoding: Encoding, options: Json) -> None:
    """Raise a `ValueError` unless a timm or torchvision network and its options are allowed."""
    allowed_types: dict[str, type] = {}
    if encoding.library == "timm":
        # This knows only the built-in names, and none such as "hf-hub:owner/model".
        timm_config(encoding.model)
    else:
        from torchvision import models

        # Its models for detection and segmentation would download their own backbones.
        if encoding.model not in models.list_models(module=models):
            raise ValueError(f"torchvision has no classifier '{encoding.model}'.")
        allowed_types = TORCHVISION_OPTIONS

    for name, value in options.items():
        if type(value) is not allowed_types.get(name):
            raise ValueError(f"the option `{name}` may not be {value!r}.")


def transformers_config(options: Json) -> Any:
    """Return the config of a transformers vision model, built from the allowed options only.

    Other options, such as `auto_map` and `attn_implementation`, are left out and not refused,
    because many published configs have some that a model does not need.

    Raises
    ------
    ValueError
        If the family is not a built-in vision model, or an option that it needs is not plain.
    """
    config_class = _vision_config_class(options.get("model_type"))
    return config_class(**allowed_options(config_class, options))


def _vision_config_class(model_type: Any) -> Any:
    """Return the config class of a family that transformers has built in and that takes images."""
    import transformers

    if isinstance(model_type, str) and model_type in transformers.CONFIG_MAPPING:
        config_class = transformers.CONFIG_MAPPING[model_type]
        if config_class in transformers.MODEL_FOR_BACKBONE_MAPPING:
            return config_class
        # Some models of text download code as soon as they are built.
        model_class = transformers.MODEL_MAPPING.get(config_class, None)
        if isinstance(model_class, type):
            inputs = inspect.signature(model_class.forward).parameters  # type: ignore[attr-defined]
            if "pixel_values" in inputs and "input_ids" not in inputs:
                return config_class
    raise ValueError(
        f"the installed transformers has no vision model of the family {model_type!r}."
    )


def allowed_options(config_class: Any, options: Json) -> Json:
    """Return the options that describe a family's architecture, after checking their values."""
    from transformers import PreTrainedConfig

    # The options that all families share say how to load and run a model, and not what it is.
    names = {field.name for field in fields(config_class)}
    names -= {field.name for field in fields(PreTrainedConfig)}
    names.update(UNDECLARED_OPTIONS)

    allowed: Json = {}
    for name, value in options.items():
        if name in config_class.sub_configs and value is not None:
            allowed[name] = _allowed_sub_config(config_class.sub_configs[name], value)
        elif name in names:
            _check_plain(name, value)
            allowed[name] = value

    timm_option = TIMM_NAME_OPTIONS.get(config_class.model_type)
    if timm_option:
        _check_timm_model(allowed[timm_option], allowed.get("model_args") or {})
    elif allowed.get("backbone") is not None:
        raise ValueError("the option `backbone` names a model that would be looked up on the Hub.")
    return allowed


def _allowed_sub_config(declared_class: Any, options: Json) -> Json:
    """Return the allowed options of a nested config, whose family its parent may leave open."""
    if getattr(declared_class, "model_type", None):
        config_class = declared_class
    else:
        config_class = _vision_config_class(options.get("model_type"))
    return allowed_options(config_class, options) | {"model_type": config_class.model_type}


def _check_timm_model(name: str, arguments: Json) -> None:
    """Raise an error unless timm would only build this model, and load nothing into it."""
    import timm

    timm_config(name)
    # The function's own parameters are those such as `pretrained` and `checkpoint_path`.
    for argument in inspect.signature(timm.create_model).parameters:
        if argument in arguments:
            raise ValueError(f"the option `model_args` may not set `{argument}`.")


def _check_plain(name: str, value: Any) -> None:
    """Raise an error unless an option holds only numbers and words, and asks for few layers."""
    if isinstance(value, dict) and name in DICT_OPTIONS:
        for inner_name, item in value.items():
            _check_plain(inner_name, item)
    elif isinstance(value, list):
        for item in value:
            _check_plain(name, item)
    elif isinstance(value, dict) or (isinstance(value, str) and not PLAIN_WORD.fullmatch(value)):
        raise ValueError(f"the option `{name}` may not be {value!r}.")

    if COUNTS_LAYERS.search(name) and _total(value) > MAX_LAYERS:
        raise ValueError(f"the option `{name}` asks for more than {MAX_LAYERS} layers.")


def _total(value: Any) -> float:
    """Return the sum of the magnitudes of the numbers in a value, which may be a nested list."""
    if isinstance(value, list):
        return sum(_total(item) for item in value)
    return abs(value) if isinstance(value, int | float) else 0
