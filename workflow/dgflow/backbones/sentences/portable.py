"""Converts a sentence encoder to and from JSON and arrays, so that a model needs no other file."""

from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import TypeAdapter
from tokenizers import Tokenizer

from dgflow.backbones.description import Encoding, Weights
from dgflow.backbones.hub import MAX_ERROR_CHARACTERS
from dgflow.backbones.networks import load_pretrained
from dgflow.backbones.portable import (
    StateDict,
    check_names,
    check_size,
    pack_transformer,
    to_tensors,
)
from dgflow.backbones.probe import PROBE_TEXT
from dgflow.backbones.sentences.network import (
    TEXT_FAMILIES,
    LayerWeights,
    SentenceEncoder,
    count_positions,
    load_encoder,
    transformer_class,
)
from dgflow.backbones.sentences.settings import Layer, SentenceSettings
from dgflow.backbones.stored import allowed_options, refusal
from dgflow.core.array_checks import require_array
from dgflow.core.errors import DgflowError
from dgflow.core.store import Arrays, Json
from dgflow.core.typed_json import encode

TOKENIZER_ARRAY = "tokenizer"
"""This array holds the bytes of a tokenizer.json, which is data and names no code."""
TRANSFORMER_PREFIX = "transformer/"

WEIGHTS_OF_LAYER = {"Dense": ["weight"], "LayerNorm": ["weight", "bias"], "Normalize": []}


def pack_encoder(
    encoding: Encoding, pretrained: Weights, local: Path | None
) -> tuple[Json, Arrays]:
    """Return a pretrained encoder's options and arrays, from which `unpack_encoder` builds it.

    The parameters are those of `load_encoder`.
    """
    # transformers fills a pooler that was not trained with random weights. They are not used, but
    # they are saved, so a fixed seed keeps the file reproducible.
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        encoder = load_encoder(encoding, pretrained, local)

    config, weights = pack_transformer(encoder.transformer)
    arrays = {TRANSFORMER_PREFIX + name: array for name, array in weights.items()}
    arrays[TOKENIZER_ARRAY] = np.frombuffer(encoder.tokenizer.to_str().encode(), np.uint8)
    for name, tensor in encoder.layer_weights.state_dict().items():
        arrays[f"layer{name}"] = tensor.numpy()
    options = {"settings": encode(encoder.settings), "transformer": config}
    _check_round_trip(encoder, options, arrays)
    return options, arrays


def unpack_encoder(options: Json, arrays: Arrays, path: Path) -> SentenceEncoder:
    """Build an encoder from what `pack_encoder` returned, without any other file or the network.

    The options and arrays may come from a stranger's file, so they are checked before they are
    used. `path` is that file, for the message of the `DgflowError` that is raised otherwise.
    """
    try:
        # Building a network draws random weights. That must not affect the caller's own draws.
        with torch.random.fork_rng(devices=[]):
            encoder = _unpack(options, arrays)
        # Layers whose shapes do not follow from each other fail here.
        _probe_features(encoder)
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # A panic in the tokenizer's Rust code is not an `Exception`.
        cause = " ".join(str(error).split())[:MAX_ERROR_CHARACTERS]
        advice = (
            "If the file is not damaged, install the library versions that are listed in its "
            "header."
        )
        raise refusal(path, f"{cause.rstrip('.')}. {advice}") from error
    return encoder


def _unpack(options: Json, arrays: Arrays) -> SentenceEncoder:
    settings = TypeAdapter(SentenceSettings).validate_python(options["settings"])
    tokenizer_bytes = require_array(arrays, TOKENIZER_ARRAY, np.uint8, (None,)).tobytes()
    tokenizer = Tokenizer.from_buffer(tokenizer_bytes)

    tensors = to_tensors({name: arrays[name] for name in arrays if name != TOKENIZER_ARRAY})
    transformer = _unpack_transformer(options["transformer"], _take(tensors, TRANSFORMER_PREFIX))
    layer_weights = [
        _checked_layer(layer, _take(tensors, f"layer{number}."))
        for number, layer in enumerate(settings.layers)
    ]
    check_names(missing=(), unexpected=tensors)

    if settings.max_tokens > count_positions(transformer):
        raise ValueError("its `max_tokens` is more than its network can take")
    return SentenceEncoder(settings, tokenizer, transformer, layer_weights)


def _unpack_transformer(options: Json, state_dict: StateDict) -> Any:
    from transformers import CONFIG_MAPPING

    family = options.get("model_type")
    if family not in TEXT_FAMILIES:
        raise ValueError(f"{family!r} is not a tested family of sentence encoders")
    config_class = CONFIG_MAPPING[family]
    config = config_class(**allowed_options(config_class, options))
    architecture = transformer_class(config)
    # Tensors on the meta device have a shape, but take no memory.
    with torch.device("meta"):
        outline = architecture(deepcopy(config))
    check_size(outline, state_dict)

    transformer, loading_info = load_pretrained(
        architecture, None, config=config, state_dict=state_dict
    )
    check_names(loading_info["missing_keys"], loading_info["unexpected_keys"])
    return transformer


def _checked_layer(layer: Layer, weights: StateDict) -> LayerWeights:
    needed = set(WEIGHTS_OF_LAYER[layer.kind])
    allowed = needed | {"bias"} if layer.kind == "Dense" else needed
    check_names(missing=needed - weights.keys(), unexpected=weights.keys() - allowed)
    return weights


def _take(tensors: StateDict, prefix: str) -> StateDict:
    """Remove the tensors whose names start with a prefix, and return them without it."""
    names = [name for name in tensors if name.startswith(prefix)]
    return {name.removeprefix(prefix): tensors.pop(name) for name in names}


@torch.no_grad()
def _probe_features(encoder: SentenceEncoder) -> torch.Tensor:
    return encoder([encoder.tokenize(PROBE_TEXT)])


def _check_round_trip(encoder: SentenceEncoder, options: Json, arrays: Arrays) -> None:
    """Raise an error unless an encoder gives the same features once it has been unpacked."""
    message = (
        "this sentence encoder cannot be saved in a model file. Use another encoder, or skip the "
        "model and make only the report with `dgflow run report`."
    )
    try:
        unpacked = unpack_encoder(options, arrays, Path("the export"))
    except DgflowError as error:
        raise DgflowError(f"{message} ({error.__cause__})") from error
    if not torch.allclose(_probe_features(unpacked), _probe_features(encoder), atol=1e-4):
        raise DgflowError(message)
