"""A backbone as plain arrays and JSON, from which it is built again without any other file."""

import json
import tempfile
from pathlib import Path
from typing import Any

import torch

from dgflow.backbones.description import Encoding, Weights
from dgflow.backbones.hub import hub_file
from dgflow.backbones.networks import Backbone, load_backbone, remove_head, transformer_from
from dgflow.backbones.pooling import Pooled
from dgflow.backbones.preprocessing import IMAGENET
from dgflow.backbones.weights import config_folder, timm_config
from dgflow.core.errors import DgflowError
from dgflow.core.store import Arrays, Json

# What torchvision's named weights set in some of its architectures.
TORCHVISION_OPTIONS = ("transform_input", "aux_logits", "image_size")


def packed(
    encoding: Encoding, pretrained: Weights, local: Path | None, tuned: Arrays
) -> tuple[Json, Arrays]:
    """The architecture's options, and the weights: the `tuned` ones, if there are any."""
    with torch.random.fork_rng(devices=[]):
        # transformers makes up any pooler that was not trained. It is unused, but is stored.
        torch.default_generator.manual_seed(0)
        backbone = load_backbone(encoding, pretrained, local)
    if tuned:
        backbone.load_state_dict({name: torch.from_numpy(array) for name, array in tuned.items()})
    network: Any = backbone.network
    if encoding.library == "transformers":
        return _as_published(network.model)
    names = TORCHVISION_OPTIONS if encoding.library == "torchvision" else ()
    options = {name: getattr(network, name) for name in names if hasattr(network, name)}
    return options, {name: tensor.numpy() for name, tensor in network.state_dict().items()}


def unpacked(encoding: Encoding, options: Json, weights: Arrays, path: Path) -> Backbone:
    """`encoding` has its mean and s.d. spelled out, and `path` is where all this was read from."""
    state = {name: torch.from_numpy(array) for name, array in weights.items()}
    # The first weights are random, and a caller's own draws must not depend on them.
    with torch.random.fork_rng(devices=[]):
        if encoding.library == "transformers":
            from transformers import AutoConfig

            network = transformer_from(encoding, AutoConfig.for_model(**options), state, path)
        else:
            network = _untrained(encoding, options)
            try:
                network.load_state_dict(state)
            except RuntimeError as error:
                raise DgflowError(
                    f"the weights in {path} do not fit this {encoding.library}'s "
                    f"'{encoding.model}'. Install the version that the file's header names."
                ) from error
    return Backbone(network, (encoding.mean or (), encoding.std or ()), encoding.image_size).eval()


def untrained_backbone(encoding: Encoding, local: Path | None) -> Backbone:
    """For timing it. It needs no weights, but a transformers model does need its config."""
    if encoding.library != "transformers":
        return Backbone(_untrained(encoding, {}), IMAGENET, encoding.image_size).eval()
    from transformers import AutoConfig, AutoModel

    path = local or Path(str(hub_file(encoding.model, "config.json", "main")))
    model = AutoModel.from_config(AutoConfig.from_pretrained(config_folder(encoding, path, "main")))
    network = Pooled(getattr(model, "vision_model", model).float(), encoding)
    return Backbone(network, IMAGENET, encoding.image_size).eval()


def _as_published(model: Any) -> tuple[Json, Arrays]:
    """The names in transformers' files outlast its releases, and those in memory do not."""
    from safetensors.numpy import load_file

    with tempfile.TemporaryDirectory() as name:
        model.save_pretrained(folder := Path(name))
        shards = (load_file(file) for file in folder.glob("*.safetensors"))
        weights = {name: array for shard in shards for name, array in shard.items()}
        options = json.loads((folder / "config.json").read_text(encoding="utf-8"))
    return {k: v for k, v in options.items() if k not in ("id2label", "label2id")}, weights


def _untrained(encoding: Encoding, options: Json) -> torch.nn.Module:
    if encoding.library == "timm":
        import timm

        timm_config(encoding.model)  # Refuses, with advice, a name that this timm lacks.
        return timm.create_model(encoding.model.removeprefix("timm/"), num_classes=0)
    from torchvision import models

    network = models.get_model(encoding.model, **options)
    remove_head(network, encoding.model)
    return network
