"""Finds a backbone's weights: in the user's file, in its library's cache, or online."""

import json
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

from dgflow.backbones.description import Encoding, Origin, Weights
from dgflow.backbones.hub import PROCESSOR_NAMES, hub_file, not_fetched
from dgflow.core.digest import digest, tree_digest
from dgflow.core.errors import DgflowError, suggest

WEIGHTS_NAMES = ("model.safetensors", "pytorch_model.bin")
SHARD_INDEX = ".index.json"


def fetch_weights(origin: Origin, local: Path | None) -> Weights:
    """Makes the weights available offline, and returns the record that finds them again."""
    if local and local.name.endswith(SHARD_INDEX):
        raise DgflowError(f"{local} only lists shards. Give its folder as the backbone's `path`.")
    if origin.library == "transformers" and origin.model and not (local and local.is_dir()):
        hub_file(origin.model, "config.json", origin.revision)
        has_older = hub_file(origin.model, PROCESSOR_NAMES[0], origin.revision, optional=True)
        # A cache that serves without a network may know only of the older file.
        with suppress(DgflowError) if has_older else nullcontext():
            hub_file(origin.model, PROCESSOR_NAMES[1], origin.revision, optional=True)
    if local:
        return Weights(tree_digest(local), origin.revision)
    file = _cached(origin, origin.revision)
    # The Hub's cache names a snapshot's folder after its commit.
    revision = origin.revision if origin.library == "torchvision" else file.parent.name
    return Weights(_digest(file), revision)


def weights_path(origin: Encoding, record: Weights, local: Path | None) -> Path:
    """The very weights that `record` describes."""
    path = local or _cached(origin, record.revision)
    if not path.exists() or _digest(path) != record.sha256:
        raise DgflowError(
            f"{path} is not the weights that were recorded (SHA-256 {record.sha256}). "
            "Restore it, or delete the backbone's file in results/weights and run again."
        )
    return path


def config_folder(encoding: Encoding, path: Path, revision: str) -> Path:
    """Where the settings of a transformers model with the weights `path` are."""
    if encoding.local and path.is_file() and encoding.model:
        return Path(str(hub_file(encoding.model, "config.json", revision))).parent
    return path if path.is_dir() else path.parent


def torchvision_weights(origin: Origin | Encoding) -> Any:
    from torchvision import models

    name, wanted = origin.model, origin.weights
    if name not in (names := models.list_models(module=models)):
        raise DgflowError(f"torchvision has no model '{name}'. {suggest(name, names)}")
    choices = models.get_model_weights(name).__members__
    if wanted not in choices:
        raise DgflowError(f"'{name}' has no weights '{wanted}'. {suggest(wanted, choices)}")
    return choices[wanted]


def timm_config(name: str) -> Any:
    import timm

    try:
        config = timm.models.get_pretrained_cfg(name.removeprefix("timm/"))
    except RuntimeError:
        config = None
    if config is None:
        raise DgflowError(
            f"timm has no model '{name}'. {suggest(name, timm.list_pretrained())[:200]}"
        )
    return config


def _cached(origin: Origin | Encoding, revision: str) -> Path:
    if origin.library == "torchvision":
        return _torchvision_file(torchvision_weights(origin).url)
    repo, names = origin.model, list(WEIGHTS_NAMES)
    if origin.library == "timm":
        config = timm_config(repo)
        repo = config.hf_hub_id
        names = [config.hf_hub_filename] if config.hf_hub_filename else names
        if not repo:
            raise DgflowError(
                f"timm has no weights for '{origin.model}' on the Hub. Give a `path`."
            )
    else:
        hub_file(repo, "config.json", revision)
        hub_file(repo, PROCESSOR_NAMES[0], revision, optional=True)
        names += [name + SHARD_INDEX for name in names]
    for name in names:
        if file := hub_file(repo, name, revision, optional=True):
            for shard in _shards(file):
                hub_file(repo, shard.name, file.parent.name)
            return file
    raise DgflowError(
        f"{repo} has no {' or '.join(names[:2])}. Download it, and give its folder as `path`."
    )


def _shards(file: Path) -> list[Path]:
    is_index = file.name.endswith(SHARD_INDEX)
    names = json.loads(file.read_bytes())["weight_map"].values() if is_index else ()
    return [file.with_name(name) for name in sorted(set(names))]


def _digest(path: Path) -> str:
    return digest(*map(tree_digest, shards)) if (shards := _shards(path)) else tree_digest(path)


def _torchvision_file(url: str) -> Path:
    import torch

    file = Path(torch.hub.get_dir(), "checkpoints", url.rpartition("/")[2])
    if not file.is_file():
        file.parent.mkdir(parents=True, exist_ok=True)
        # torchvision puts the start of each file's SHA-256 in its name.
        hash_start = torch.hub.HASH_REGEX.search(file.name)
        try:
            torch.hub.download_url_to_file(
                url, str(file), hash_start and hash_start[1], progress=False
            )
        except (OSError, RuntimeError) as error:
            raise not_fetched(f"{url} to {file}", error) from error
    return file
