"""Construction of pretrained networks from torchvision, timm and transformers as one type."""

import pickle
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from dgflow.backbones.configs import check_configs, check_family, config_folder
from dgflow.backbones.description import Encoding, Weights
from dgflow.backbones.pooling import Pooled
from dgflow.backbones.preprocessing import Statistics, pixel_statistics, with_size
from dgflow.backbones.registries import timm_config, torchvision_weights
from dgflow.backbones.weights import weights_path
from dgflow.core.errors import DgflowError

MAX_LOADING_ERROR_CHARACTERS = 300

TRANSFORMERS_OPTIONS = {
    "dtype": torch.float32,
    "output_loading_info": True,
    "trust_remote_code": False,
    # Otherwise transformers may replace some layers by code that it downloads from the Hub.
    "use_kernels": False,
}


class Backbone(nn.Module):
    """A network that maps RGB images with values from 0 to 1 to feature vectors.

    Parameters
    ----------
    network : nn.Module
        The network without its classification head. It receives normalised images.
    statistics : tuple
        The mean and the standard deviation of each channel, by which images are normalised.
    image_size : int
        The width and height to which callers must resize the images.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, network: nn.Module, statistics: Statistics, image_size: int) -> None:
        super().__init__()
        self.network = network
        self.image_size = image_size
        mean, std = statistics
        self.register_buffer("mean", torch.tensor(mean).view(1, 3, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(std).view(1, 3, 1, 1), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        """Map images of shape (n_images, 3, size, size) to (n_images, n_features)."""
        normalised = (images - self.mean) / self.std
        return self.network(normalised).flatten(1)


def load_backbone(encoding: Encoding, weights: Weights, local: Path | None) -> Backbone:
    """Build a backbone and load its pretrained weights.

    Parameters
    ----------
    encoding : Encoding
        The network and its preprocessing.
    weights : Weights
        The record that `fetch_weights` returned.
    local : Path or None
        The user's own file or folder of weights, if any.

    Returns
    -------
    Backbone
        The backbone, on the CPU and in evaluation mode.

    Raises
    ------
    DgflowError
        If the weights have changed since they were recorded, or do not fit the architecture.
    """
    path = weights_path(encoding, weights, local)
    encoding = with_size(encoding, local, weights.revision)
    if encoding.library == "transformers":
        folder = config_folder(encoding, local, weights.revision)
        network = _load_transformers(encoding, path, folder)
    elif encoding.library == "timm":
        network = _load_timm(encoding, path)
    else:
        network = _load_torchvision(encoding, path)
    statistics = pixel_statistics(encoding, local, weights.revision)
    return Backbone(network, statistics, encoding.image_size).eval()


def remove_head(network: nn.Module, model_name: str) -> str:
    """Replace a torchvision network's last linear layer by the identity, and return its name."""
    names = [name for name, module in network.named_modules() if isinstance(module, nn.Linear)]
    if not names:
        raise DgflowError(f"'{model_name}' has no final linear layer to take features from.")
    head_name = names[-1]
    network.set_submodule(head_name, nn.Identity())
    return head_name


def torchvision_size_options(encoding: Encoding) -> dict[str, int]:
    """Return the options that build a torchvision network for the encoding's size of image."""
    # Only a ViT needs one, for the number of its position embeddings.
    return {"image_size": encoding.image_size} if encoding.model.startswith("vit_") else {}


def _load_torchvision(encoding: Encoding, path: Path) -> nn.Module:
    """Return a torchvision network with its weights and without its head."""
    from torchvision import models

    named_weights = torchvision_weights(encoding)
    if encoding.local:
        network = models.get_model(encoding.model, **torchvision_size_options(encoding))
        head_name = remove_head(network, encoding.model)
        _load_local_weights(network, path, [head_name])
    else:
        # Named weights also set options of some architectures, so torchvision loads them itself.
        network = models.get_model(encoding.model, weights=named_weights)
        remove_head(network, encoding.model)
    return network


def _load_timm(encoding: Encoding, path: Path) -> nn.Module:
    """Return a timm network with its weights and without its head."""
    import timm

    config = timm_config(encoding.model)
    name = encoding.model.removeprefix("timm/")
    if config.fixed_input_size and config.input_size[-1] != encoding.image_size:
        raise DgflowError(
            f"'{name}' takes images of only one size. Give the backbone `image_size: "
            f"{config.input_size[-1]}`."
        )

    if not encoding.local:
        # `custom_load` is meant for the publisher's original file. The Hub's is a plain state dict.
        overlay = {"file": path, "custom_load": False}
        return timm.create_model(
            name, pretrained=True, pretrained_cfg_overlay=overlay, num_classes=0
        )

    network = timm.create_model(name, num_classes=0)
    head_names = config.classifier or []
    if isinstance(head_names, str):
        head_names = [head_names]
    _load_local_weights(network, path, head_names)
    return network


def _load_transformers(encoding: Encoding, path: Path, folder: Path) -> nn.Module:
    """Return a transformers model with its weights, wrapped so that it gives feature vectors."""
    import transformers

    check_configs(encoding, folder)
    try:
        config = load_transformers_config(folder)
        # transformers also recognises some models whose files do not name their family.
        check_family(encoding, config.model_type)
        if encoding.local and path.is_file():
            model, loading_info = build_transformer(config, read_state_dict(path))
        else:
            model, loading_info = load_pretrained(transformers.AutoModel, folder, config=config)
    except (OSError, ValueError) as error:
        cause = str(error)[:MAX_LOADING_ERROR_CHARACTERS]
        raise DgflowError(f"transformers cannot load {folder}: {cause}") from error
    return _check_and_wrap(encoding, model, loading_info, path)


def load_transformers_config(folder: Path) -> Any:
    """Return the config in a model's folder, without running or asking for any code of its own."""
    import transformers

    config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    # Either of these may name a repository of code on the Hub. None leaves it to the library.
    config._attn_implementation = None
    config._experts_implementation = None
    return config


def load_pretrained(architecture: Any, folder: Path | None, **options: Any) -> tuple[Any, Any]:
    """Return a transformers model and the library's report on loading it, with no progress bar.

    The bar is hidden only during this call, so the caller's own use of transformers is unchanged.
    """
    from transformers.utils.logging import set_tqdm_hook

    previous_hook = set_tqdm_hook(_hidden_progress_bar)
    try:
        return architecture.from_pretrained(folder, **options, **TRANSFORMERS_OPTIONS)
    finally:
        set_tqdm_hook(previous_hook)


def _hidden_progress_bar(make_bar: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return make_bar(*args, **(kwargs | {"disable": True}))


def build_transformer(config: Any, state_dict: Mapping[str, Tensor]) -> tuple[Any, Any]:
    """Return a transformers model with these weights, and the library's report on loading them."""
    import transformers

    architecture = transformers.MODEL_MAPPING[type(config)]
    return load_pretrained(architecture, None, config=config, state_dict=state_dict)


def _check_and_wrap(encoding: Encoding, model: Any, loading_info: Any, path: Path) -> nn.Module:
    """Check that a transformers model got all its weights, and wrap it in `Pooled`."""
    # Many checkpoints have no pooler, because their features do not use it.
    missing = [name for name in loading_info["missing_keys"] if "pooler" not in name]
    reject_missing_weights(missing, path)
    # A model such as CLIP also has a text tower, which is not needed.
    vision_model = getattr(model, "vision_model", model)
    return Pooled(vision_model, encoding)


def read_state_dict(path: Path) -> dict[str, Tensor]:
    """Return the tensors in a .safetensors or .pt file, keyed by parameter name."""
    from safetensors import SafetensorError
    from safetensors.torch import load_file

    try:
        if path.suffix == ".safetensors":
            checkpoint: Any = load_file(path, device="cpu")
        else:
            checkpoint = torch.load(path, map_location="cpu", weights_only=True)

        # Training scripts often nest the weights under "state_dict" or "model".
        state_dict = checkpoint.get("state_dict")
        if state_dict is None:
            state_dict = checkpoint.get("model", checkpoint)
        # DataParallel puts "module." before every name.
        return {name.removeprefix("module."): tensor for name, tensor in state_dict.items()}
    except (
        OSError,
        RuntimeError,
        EOFError,
        AttributeError,
        pickle.UnpicklingError,
        SafetensorError,
    ) as error:
        raise DgflowError(f"{path} is not a state dict in a .pt or .safetensors file.") from error


def _load_local_weights(network: nn.Module, path: Path, head_names: Sequence[str]) -> None:
    """Load the user's file into a network, insisting that all but the heads match exactly."""
    state_dict = read_state_dict(path)
    try:
        missing, unused = network.load_state_dict(state_dict, strict=False)
    except RuntimeError as error:
        # The first line of the error is only a heading.
        first_mismatch = str(error).splitlines()[1].strip()
        raise DgflowError(
            f"{path} holds weights for another architecture: {first_mismatch}"
        ) from error
    reject_missing_weights(missing, path)

    # A deeper network's first blocks have the same names and shapes as a shallower one's. Its file
    # would load without complaint, so it is recognised by the weights that are left over.
    head_modules = {_top_level_module(name) for name in head_names}
    body_modules = {name for name, _ in network.named_children()} - head_modules
    for name in unused:
        if _top_level_module(name) in body_modules:
            raise DgflowError(
                f"{path} holds weights for another architecture: this model has no {name}."
            )


def _top_level_module(name: str) -> str:
    """Return the first part of a dotted name, such as "layer1" for "layer1.0.conv1.weight"."""
    return name.split(".")[0]


def reject_missing_weights(missing: Sequence[str], path: Path) -> None:
    """Raise an error if the file at `path` lacked any of the model's weights."""
    if missing:
        raise DgflowError(
            f"{path} lacks {len(missing)} of the model's weights, such as {min(missing)}. Check "
            "that the file is a complete checkpoint of this model."
        )
