"""Builds pretrained networks of three libraries behind one face."""

import pickle
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from dgflow.backbones.description import Encoding, Weights
from dgflow.backbones.pooling import Pooled
from dgflow.backbones.preprocessing import Statistics, pixel_statistics
from dgflow.backbones.weights import config_folder, timm_config, torchvision_weights, weights_path
from dgflow.core.errors import DgflowError

_LOADING = {"output_loading_info": True, "dtype": torch.float32}
_UNREADABLE = (OSError, RuntimeError, EOFError, AttributeError, pickle.UnpicklingError)


class Backbone(nn.Module):
    """Maps RGB images with values from 0 to 1 to feature vectors."""

    mean: Tensor
    std: Tensor

    def __init__(self, network: nn.Module, statistics: Statistics, image_size: int) -> None:
        super().__init__()
        self.network, self.image_size = network, image_size
        for name, values in zip(("mean", "std"), statistics, strict=True):
            self.register_buffer(name, torch.tensor(values).view(1, 3, 1, 1), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        return self.network((images - self.mean) / self.std).flatten(1)


def load_backbone(encoding: Encoding, weights: Weights, local: Path | None) -> Backbone:
    path = weights_path(encoding, weights, local)
    if encoding.library == "transformers":
        network = _transformers(encoding, path, weights.revision)
    else:
        network = (_timm if encoding.library == "timm" else _torchvision)(encoding, path)
    statistics = pixel_statistics(encoding, path, weights.revision)
    return Backbone(network, statistics, encoding.image_size).eval()


def remove_head(network: nn.Module, model: str) -> str:
    """Takes the last linear layer off one of torchvision's networks, and gives its name."""
    heads = [name for name, module in network.named_modules() if isinstance(module, nn.Linear)]
    if not heads:
        raise DgflowError(f"'{model}' has no final linear layer to take features from.")
    network.set_submodule(heads[-1], nn.Identity())
    return heads[-1]


def _torchvision(encoding: Encoding, path: Path) -> nn.Module:
    from torchvision import models

    weights = torchvision_weights(encoding)
    # Named weights also set options of some architectures, so torchvision loads them itself.
    network = models.get_model(encoding.model, weights=None if encoding.local else weights)
    head = remove_head(network, encoding.model)
    if encoding.local:
        _load_all(network, _state_in(path), path, (head,))
    return network


def _timm(encoding: Encoding, path: Path) -> nn.Module:
    import timm

    config, name = timm_config(encoding.model), encoding.model.removeprefix("timm/")
    options = {"num_classes": 0}
    if config.fixed_input_size and config.input_size[-1] != encoding.image_size:
        raise DgflowError(f"'{name}' needs the backbone's `image_size: {config.input_size[-1]}`.")
    if encoding.local:
        network = timm.create_model(name, **options)
        heads = config.classifier or ()
        _load_all(network, _state_in(path), path, (heads,) if isinstance(heads, str) else heads)
    else:
        # `custom_load` is for the publisher's original file, and the Hub's is a plain state dict.
        overlay = {"file": path, "custom_load": False}
        network = timm.create_model(
            name, pretrained=True, pretrained_cfg_overlay=overlay, **options
        )
    return network


def _transformers(encoding: Encoding, path: Path, revision: str) -> nn.Module:
    import transformers

    folder = config_folder(encoding, path, revision)
    if encoding.local and path.is_file():
        config = transformers.AutoConfig.from_pretrained(folder)
        return transformer_from(encoding, config, _state_in(path), path)
    try:
        model, report = transformers.AutoModel.from_pretrained(folder, **_LOADING)
    except (OSError, ValueError) as error:
        raise DgflowError(f"transformers cannot load {folder}: {str(error)[:300]}") from error
    return _pooled(encoding, model, report, path)


def transformer_from(
    encoding: Encoding, config: Any, state: Mapping[str, Tensor], path: Path
) -> nn.Module:
    """`path` is where the state was read from."""
    import transformers

    architecture = transformers.MODEL_MAPPING[type(config)]
    model, report = architecture.from_pretrained(None, config=config, state_dict=state, **_LOADING)
    return _pooled(encoding, model, report, path)


def _pooled(encoding: Encoding, model: Any, report: Any, path: Path) -> nn.Module:
    _require_complete([key for key in report["missing_keys"] if "pooler" not in key], path)
    return Pooled(getattr(model, "vision_model", model), encoding)


def _state_in(path: Path) -> dict[str, Tensor]:
    from safetensors import SafetensorError
    from safetensors.torch import load_file

    try:
        is_safetensors = path.suffix == ".safetensors"
        load = load_file if is_safetensors else partial(torch.load, weights_only=True)
        state: Any = load(path, "cpu")
        state = state.get("state_dict", state.get("model", state))
        return {name.removeprefix("module."): tensor for name, tensor in state.items()}
    except (*_UNREADABLE, SafetensorError) as error:
        raise DgflowError(f"{path} is not a state dict in a .pt or .safetensors file.") from error


def _load_all(
    network: nn.Module, state: dict[str, Tensor], path: Path, heads: Sequence[str]
) -> None:
    try:
        missing, unused = network.load_state_dict(state, strict=False)
    except RuntimeError as error:
        detail = str(error).splitlines()[1].strip()
        raise DgflowError(f"{path} is for another architecture: {detail}") from error
    _require_complete(missing, path)
    # The first blocks of a deeper network have the same names and shapes as a shallower one's.
    stages = {name for name, _ in network.named_children()} - {head.split(".")[0] for head in heads}
    if extra := [name for name in unused if name.split(".")[0] in stages]:
        raise DgflowError(f"{path} is for another architecture: it also has {extra[0]}.")


def _require_complete(missing: Sequence[str], path: Path) -> None:
    if missing:
        raise DgflowError(
            f"{path} lacks {len(missing)} of the model's weights, such as {sorted(missing)[0]}. "
            "dgflow never fills in random ones."
        )
