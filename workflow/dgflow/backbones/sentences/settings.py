"""Reads what a sentence encoder's files declare: its modules, pooling, prefix and length limit."""

import json
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Literal, NamedTuple, get_args

from dgflow.backbones.configs import MODEL_CONFIG, read_config
from dgflow.backbones.description import OWN_POOLING, Encoding
from dgflow.core.errors import DgflowError

MODULES_FILE = "modules.json"
ENCODER_CONFIG = "config_sentence_transformers.json"
TRANSFORMER_CONFIG = "sentence_bert_config.json"

PoolingMode = Literal["cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"]
Activation = Literal["Identity", "Tanh", "ReLU", "GELU", "SiLU", "Sigmoid"]

# Older files have a flag for each mode. The vectors of several modes are joined in this order.
POOLING_FLAGS: dict[str, PoolingMode] = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
MODE_OF_SETTING: dict[str, PoolingMode] = {
    "class_token": "cls",
    "mean": "mean",
    "max": "max",
    "last_token": "lasttoken",
}
"""This maps each value of a backbone's `pooling` to the name in sentence-transformers' files."""

MODULES_AFTER_POOLING = ("Dense", "LayerNorm", "Normalize", "Dropout")


class Module(NamedTuple):
    """One step of an encoder: its class in sentence-transformers, and the folder of its files."""

    kind: str
    subfolder: str


@dataclass(frozen=True)
class Layer:
    """A step that follows the pooling. Its sizes are those of its weights."""

    kind: Literal["Dense", "LayerNorm", "Normalize"]
    activation: Activation = "Identity"


@dataclass(frozen=True)
class SentenceSettings:
    """All that describes an encoder, apart from its tokenizer, its transformer and its weights.

    Attributes
    ----------
    prefix : str
        The words that are put before every text.
    max_tokens : int
        The length to which a text is cut, with its prefix and any special tokens.
    cut_side : {"right", "left"}
        The end from which tokens are then removed.
    pooling : tuple of str
        The ways in which the tokens' vectors become one. Their results are joined.
    pools_prefix : bool
        Whether the prefix's own tokens take part in the pooling.
    layers : tuple of Layer
    max_width : int or None
        The number of leading features that are kept, if not all.
    """

    prefix: str
    max_tokens: int
    cut_side: Literal["right", "left"]
    pooling: tuple[PoolingMode, ...]
    pools_prefix: bool
    layers: tuple[Layer, ...]
    max_width: int | None

    def __post_init__(self) -> None:
        if not self.pooling or len(set(self.pooling)) < len(self.pooling):
            raise ValueError("its `pooling` must be one or more different modes")
        if self.max_width is not None and self.max_width < 1:
            raise ValueError("it must keep at least one feature")


def read_modules(folder: Path) -> list[Module]:
    """Return the modules of the encoder in a folder, or raise an error if one is not supported.

    The first is the transformer and the second is the pooling. A plain transformers model has
    only the first.
    """
    file = folder / MODULES_FILE
    if not file.exists():
        return [Module("Transformer", "")]
    try:
        entries = json.loads(file.read_bytes())
        modules = [Module(_class_name(entry["type"]), entry["path"]) for entry in entries]
        subfolders = [PurePosixPath(module.subfolder) for module in modules]
    except (OSError, ValueError, TypeError, KeyError, AttributeError) as error:
        raise DgflowError(f"{file} is not a readable list of modules: {error!r}") from error

    if any(subfolder.is_absolute() or ".." in subfolder.parts for subfolder in subfolders):
        raise DgflowError(f"{file} names a module outside the model's folder.")
    kinds = [module.kind for module in modules]
    if kinds[:2] != ["Transformer", "Pooling"] or not set(kinds[2:]) <= set(MODULES_AFTER_POOLING):
        raise DgflowError(
            f"{file} lists the modules {', '.join(kinds)}, which dgflow cannot run. It supports a "
            f"Transformer, then a Pooling, and then any of {', '.join(MODULES_AFTER_POOLING)}, "
            "and never runs a model's own code. Choose another encoder, or compute the embeddings "
            "yourself and give them to dgflow as a table."
        )
    return modules


def modules_with_layers(modules: list[Module]) -> list[Module]:
    """Return the modules that change a pooled vector. Dropout does so only during training."""
    return [module for module in modules[2:] if module.kind != "Dropout"]


def read_layer(folder: Path, module: Module) -> Layer:
    """Return the layer that one of `modules_with_layers` stands for."""
    file = folder / module.subfolder / MODEL_CONFIG
    config = read_config(file)
    for name in ("module_input_name", "module_output_name"):
        if config.get(name) not in (None, "sentence_embedding"):
            raise unsupported(file, name, config[name])
    if config.get("use_residual"):
        raise unsupported(file, "use_residual", True)
    if module.kind == "Normalize":
        return Layer("Normalize")
    if module.kind == "LayerNorm":
        return Layer("LayerNorm")

    function = config.get("activation_function", "torch.nn.Tanh")
    for activation in get_args(Activation):
        if function.startswith("torch.nn.") and function.endswith(f".{activation}"):
            return Layer("Dense", activation)
    raise unsupported(file, "activation_function", function)


def read_pooling(
    encoding: Encoding, folder: Path, modules: list[Module]
) -> tuple[tuple[PoolingMode, ...], bool]:
    """Return an encoder's modes of pooling, and whether they include the prefix's tokens."""
    if len(modules) > 1:
        file = folder / modules[1].subfolder / MODEL_CONFIG
        if not file.exists():
            raise DgflowError(f"{file} is missing, so the encoder's pooling is unknown.")
        config = read_config(file)
    else:
        # These are sentence-transformers' defaults for a model that declares nothing.
        file = folder / MODEL_CONFIG
        model_config = read_config(file)
        architecture, *_ = model_config.get("architectures") or [""]
        is_causal = architecture.endswith("ForCausalLM") and model_config.get("is_causal", True)
        config = {"pooling_mode": "lasttoken" if is_causal else "mean"}

    flagged_modes = [mode for flag, mode in POOLING_FLAGS.items() if config.get(flag)]
    modes = config.get("pooling_mode") or flagged_modes or "mean"
    if encoding.pooling != OWN_POOLING:
        modes = MODE_OF_SETTING[encoding.pooling]
    if isinstance(modes, str):
        modes = [modes]
    if not set(modes) <= set(get_args(PoolingMode)):
        raise unsupported(file, "pooling_mode", modes)
    return tuple(modes), bool(config.get("include_prompt", True))


def read_prefix(encoding: Encoding, folder: Path) -> str:
    """Return the user's prefix, or else the encoder's default prompt, or else ""."""
    if encoding.prefix is not None:
        return encoding.prefix
    config = read_config(folder / ENCODER_CONFIG)
    prompts = config.get("prompts") or {}
    return prompts.get(config.get("default_prompt_name")) or ""


def check_transformer_config(file: Path) -> None:
    """Raise an error if an encoder's transformer is to be run in any but the usual way."""
    config = read_config(file)
    if config.get("transformer_task", "feature-extraction") != "feature-extraction":
        raise unsupported(file, "transformer_task", config["transformer_task"])
    if "message" in (config.get("modality_config") or {}):
        raise unsupported(file, "modality_config", "message")
    for name in ("processing_kwargs", "query_expansion"):
        if config.get(name):
            raise unsupported(file, name, config[name])


def unsupported(file: Path, name: str, value: object) -> DgflowError:
    """Return the error for a setting that dgflow would otherwise have to ignore."""
    return DgflowError(
        f"{file} sets `{name}` to {value!r}, which dgflow does not support. Choose another "
        "encoder, or compute the embeddings yourself and give them to dgflow as a table."
    )


def _class_name(dotted_name: str) -> str:
    """Return the short name of a class of sentence-transformers, and any other name in full."""
    if dotted_name.startswith("sentence_transformers."):
        return dotted_name.rpartition(".")[2]
    return dotted_name
