"""Conversion of a backbone to and from JSON and arrays, so that a saved model is self-contained."""

import json
import tempfile
from collections.abc import Collection
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from torch import nn

from dgflow.backbones.configs import config_folder
from dgflow.backbones.description import Encoding, Weights
from dgflow.backbones.families import family_of
from dgflow.backbones.hub import MAX_ERROR_CHARACTERS
from dgflow.backbones.networks import (
    Backbone,
    build_transformer,
    load_backbone,
    load_transformers_config,
    remove_head,
    torchvision_size_options,
)
from dgflow.backbones.pooling import Pooled
from dgflow.backbones.preprocessing import IMAGENET, with_size, with_statistics
from dgflow.backbones.registries import timm_config
from dgflow.backbones.stored import (
    TORCHVISION_OPTIONS,
    check_encoding,
    check_options,
    refusal,
    transformers_config,
)
from dgflow.core.errors import DgflowError
from dgflow.core.store import Arrays, Json

# A network computes some tensors itself, such as tables of positions. They are not in its file.
MAX_COMPUTED_VALUES = 2**28

StateDict = dict[str, torch.Tensor]


def pack_backbone(
    encoding: Encoding, pretrained: Weights, local: Path | None, tuned: Arrays
) -> tuple[Json, Arrays]:
    """Convert a backbone to JSON and arrays, from which `unpack_backbone` builds it again.

    Parameters
    ----------
    encoding : Encoding
        The network and its preprocessing.
    pretrained : Weights
        The record of its pretrained weights.
    local : Path or None
        The user's own file or folder of pretrained weights, if any.
    tuned : dict of ndarray
        The backbone's state after fine-tuning, or an empty dict to keep the pretrained weights.

    Returns
    -------
    options : dict
        The options of the architecture.
    weights : dict of ndarray
        The weights, keyed by parameter name.
    """
    # transformers fills a pooler that was not trained with random weights. They are not used, but
    # they are saved, so a fixed seed keeps the file reproducible.
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        backbone = load_backbone(encoding, pretrained, local)
    if tuned:
        backbone.load_state_dict(to_tensors(tuned))

    network: Any = backbone.network
    if encoding.library == "transformers":
        packed = pack_transformer(network.model)
        if family_of(network.model.config.model_type) is None:
            _check_round_trip(backbone, with_statistics(encoding, pretrained, local), *packed)
        return packed

    options = {}
    if encoding.library == "torchvision":
        for name in TORCHVISION_OPTIONS:
            if hasattr(network, name):
                options[name] = getattr(network, name)
    weights = {name: tensor.numpy() for name, tensor in network.state_dict().items()}
    return options, weights


def unpack_backbone(encoding: Encoding, options: Json, weights: Arrays, path: Path) -> Backbone:
    """Build a backbone from what `pack_backbone` returned, without any other file or the network.

    The arguments may come from a stranger's file, so they are checked before they are used.

    Parameters
    ----------
    encoding : Encoding
        The network and its preprocessing, with `mean` and `std` filled in by `with_statistics`.
    options, weights : dict
        The two results of `pack_backbone`.
    path : Path
        The file that they were read from, for error messages.

    Returns
    -------
    Backbone
        The backbone, on the CPU and in evaluation mode.

    Raises
    ------
    DgflowError
        If the architecture is not allowed, or the weights are not exactly those that it needs.
    """
    check_encoding(encoding, path)
    if encoding.mean is None or encoding.std is None:
        raise refusal(path, "it has no `mean` or no `std`.")

    unpack = _unpack_transformer if encoding.library == "transformers" else _unpack_by_name
    try:
        # Building a network draws random weights. That must not affect the caller's own draws.
        with torch.random.fork_rng(devices=[]):
            network = unpack(encoding, options, to_tensors(weights))
    except Exception as error:  # The libraries reject wrong options with errors of any type.
        cause = " ".join(str(error).split())[:MAX_ERROR_CHARACTERS]
        advice = (
            "If the file is not damaged, install the library versions that are listed in its "
            "header."
        )
        raise refusal(path, f"{cause.rstrip('.')}. {advice}") from error
    return Backbone(network, (encoding.mean, encoding.std), encoding.image_size).eval()


def _unpack_transformer(encoding: Encoding, options: Json, state_dict: StateDict) -> nn.Module:
    """Return a transformers model with these weights, wrapped so that it gives feature vectors."""
    from transformers import MODEL_MAPPING

    config = transformers_config(options)
    # Tensors on the meta device have a shape, but take no memory.
    with torch.device("meta"):
        outline = MODEL_MAPPING[type(config)](deepcopy(config))
    check_size(outline, state_dict)

    # The library renames the weights as it loads them. It also refuses any of the wrong shape.
    model, loading_info = build_transformer(config, state_dict)
    check_names(loading_info["missing_keys"], loading_info["unexpected_keys"])
    return Pooled(model, encoding)


def _unpack_by_name(encoding: Encoding, options: Json, state_dict: StateDict) -> nn.Module:
    """Return a timm or torchvision network with these weights."""
    check_options(encoding, options)
    # A few networks, such as RegNet, need real numbers to work out their own shapes. Their names
    # fix their sizes, so these can wait for the same checks in `load_state_dict`.
    with suppress(NotImplementedError, RuntimeError):
        with torch.device("meta"):
            outline = _build_untrained(encoding, options)
        _check_shapes(outline.state_dict(), state_dict)

    network = _build_untrained(encoding, options)
    network.load_state_dict(state_dict)
    return network


def check_size(outline: nn.Module, state_dict: StateDict) -> None:
    """Raise an error if building a network would take far more memory than its stored weights."""
    n_needed = sum(parameter.numel() for parameter in outline.parameters())
    n_stored = sum(tensor.numel() for tensor in state_dict.values())
    if n_needed > n_stored:
        raise ValueError(f"its architecture needs {n_needed:,} weights, but it has {n_stored:,}.")
    if sum(buffer.numel() for buffer in outline.buffers()) > MAX_COMPUTED_VALUES:
        raise ValueError("its architecture needs buffers that are too large.")


def _check_shapes(expected: StateDict, stored: StateDict) -> None:
    """Raise an error unless the stored weights have exactly the expected names and shapes."""
    check_names(expected.keys() - stored.keys(), stored.keys() - expected.keys())
    for name, tensor in stored.items():
        if tensor.shape != expected[name].shape:
            raise ValueError(
                f"its array {name} has the shape {tuple(tensor.shape)}, "
                f"but needs {tuple(expected[name].shape)}."
            )


def check_names(missing: Collection[str], unexpected: Collection[str]) -> None:
    """Raise an error that names one of the missing or unexpected weights, if there is any."""
    if missing:
        raise ValueError(f"it lacks the array {min(missing)}.")
    if unexpected:
        raise ValueError(f"it has the unexpected array {min(unexpected)}.")


def untrained_backbone(encoding: Encoding, local: Path | None) -> Backbone:
    """Return a backbone with random weights, which is enough to measure its speed.

    No weights are downloaded. A transformers model does need its config, which comes from the
    user's `local` file or folder, or else from the Hugging Face Hub.
    """
    encoding = with_size(encoding, local, "main")
    if encoding.library == "transformers":
        from transformers import AutoModel

        config = load_transformers_config(config_folder(encoding, local, "main"))
        model = AutoModel.from_config(config, trust_remote_code=False)
        vision_model = getattr(model, "vision_model", model)
        network: nn.Module = Pooled(vision_model.float(), encoding)
    else:
        network = _build_untrained(encoding, torchvision_size_options(encoding))
    return Backbone(network, IMAGENET, encoding.image_size).eval()


def pack_transformer(model: Any) -> tuple[Json, Arrays]:
    """Return a transformers model's config and weights as the library would write them to disk.

    The parameter names in its files stay valid across releases. The names in memory do not.
    """
    from safetensors.numpy import load_file

    weights = {}
    with tempfile.TemporaryDirectory() as folder_name:
        folder = Path(folder_name)
        model.save_pretrained(folder)
        for shard in folder.glob("*.safetensors"):
            weights.update(load_file(shard))
        options = json.loads((folder / "config.json").read_text(encoding="utf-8"))

    # The names of the pretraining classes are of no use without the head.
    options.pop("id2label", None)
    options.pop("label2id", None)
    return options, weights


@torch.no_grad()
def _check_round_trip(
    backbone: Backbone, encoding: Encoding, options: Json, weights: Arrays
) -> None:
    """Raise an error unless a backbone gives the same features once it has been unpacked."""
    message = (
        "backbones of this family cannot be saved in a model file. Use a tested family, or skip "
        "the model and make only the report with `dgflow run report`."
    )
    try:
        unpacked = unpack_backbone(encoding, options, weights, Path("the export"))
    except DgflowError as error:
        raise DgflowError(f"{message} ({error.__cause__})") from error
    size = encoding.image_size
    image = torch.rand(1, 3, size, size, generator=torch.Generator().manual_seed(0))
    if not torch.allclose(unpacked(image), backbone(image), rtol=1e-3, atol=1e-4):
        raise DgflowError(message)


def _build_untrained(encoding: Encoding, options: Json) -> nn.Module:
    """Return a timm or torchvision network with random weights and without its head."""
    if encoding.library == "timm":
        import timm

        # This raises a helpful error if the installed timm does not know the name.
        timm_config(encoding.model)
        return timm.create_model(encoding.model.removeprefix("timm/"), num_classes=0)

    from torchvision import models

    network = models.get_model(encoding.model, **options)
    remove_head(network, encoding.model)
    return network


def to_tensors(arrays: Arrays) -> StateDict:
    """Return arrays of real numbers or booleans as tensors, and refuse any others."""
    for name, array in arrays.items():
        if array.dtype.kind not in "fiub":
            raise ValueError(f"its array {name} does not hold real numbers.")
    return {name: torch.from_numpy(array) for name, array in arrays.items()}
