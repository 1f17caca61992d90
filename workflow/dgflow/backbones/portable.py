"""Conversion of a backbone to and from JSON and arrays, so that a saved model is self-contained."""

import json
import tempfile
from pathlib import Path
from typing import Any

import torch

from dgflow.backbones.configs import config_folder
from dgflow.backbones.description import Encoding, Weights
from dgflow.backbones.networks import (
    Backbone,
    build_transformer,
    load_backbone,
    load_transformers_config,
    remove_head,
    torchvision_size_options,
)
from dgflow.backbones.pooling import Pooled
from dgflow.backbones.preprocessing import IMAGENET, with_size
from dgflow.backbones.registries import timm_config
from dgflow.core.errors import DgflowError
from dgflow.core.store import Arrays, Json

# torchvision's named weights set these options in some architectures, so they must be saved.
TORCHVISION_OPTIONS = ("transform_input", "aux_logits", "image_size")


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
        backbone.load_state_dict(_to_tensors(tuned))

    network: Any = backbone.network
    if encoding.library == "transformers":
        return _pack_transformer(network.model)

    options = {}
    if encoding.library == "torchvision":
        for name in TORCHVISION_OPTIONS:
            if hasattr(network, name):
                options[name] = getattr(network, name)
    weights = {name: tensor.numpy() for name, tensor in network.state_dict().items()}
    return options, weights


def unpack_backbone(encoding: Encoding, options: Json, weights: Arrays, path: Path) -> Backbone:
    """Build a backbone from what `pack_backbone` returned, without any other file or the network.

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
    """
    state_dict = _to_tensors(weights)
    # Building a network draws random initial weights. That must not affect the caller's own draws.
    with torch.random.fork_rng(devices=[]):
        if encoding.library == "transformers":
            from transformers import AutoConfig

            config = AutoConfig.for_model(**options)
            model, _ = build_transformer(config, state_dict)
            network = Pooled(model, encoding)
        else:
            network = _build_untrained(encoding, options)
            try:
                network.load_state_dict(state_dict)
            except RuntimeError as error:
                raise DgflowError(
                    f"the weights in {path} do not fit this {encoding.library}'s "
                    f"'{encoding.model}'. Install the version that the file's header names."
                ) from error
    statistics = (encoding.mean or (), encoding.std or ())
    return Backbone(network, statistics, encoding.image_size).eval()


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
        network: torch.nn.Module = Pooled(vision_model.float(), encoding)
    else:
        network = _build_untrained(encoding, torchvision_size_options(encoding))
    return Backbone(network, IMAGENET, encoding.image_size).eval()


def _pack_transformer(model: Any) -> tuple[Json, Arrays]:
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


def _build_untrained(encoding: Encoding, options: Json) -> torch.nn.Module:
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


def _to_tensors(arrays: Arrays) -> dict[str, torch.Tensor]:
    return {name: torch.from_numpy(array) for name, array in arrays.items()}
