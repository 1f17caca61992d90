"""Lookup of a backbone's weights: in the user's own file, in a library's cache, or online."""

import json
from pathlib import Path

from dgflow.backbones.description import Encoding, Origin, Weights
from dgflow.backbones.hub import (
    PREPROCESSOR_CONFIG,
    PROCESSOR_CONFIG,
    download_error,
    hub_file,
    require_download_allowed,
)
from dgflow.backbones.registries import timm_config, torchvision_weights
from dgflow.core.digest import digest, tree_digest
from dgflow.core.errors import DgflowError

# A repository's weights are looked for under these names, in this order.
WEIGHTS_NAMES = ("model.safetensors", "pytorch_model.bin")
# A large model is split into shards, which a file with this suffix lists.
SHARD_INDEX_SUFFIX = ".index.json"


def fetch_weights(origin: Origin, local: Path | None) -> Weights:
    """Download whatever a backbone needs, so that later jobs can run without a network.

    Parameters
    ----------
    origin : Origin
        The place where the backbone is published.
    local : Path or None
        The user's own file or folder of weights, which replaces the published ones.

    Returns
    -------
    Weights
        The record with which `weights_path` finds the same weights again.
    """
    if local and local.name.endswith(SHARD_INDEX_SUFFIX):
        raise DgflowError(
            f"{local} is only the index of a sharded checkpoint. Give its folder as the "
            "backbone's `path`."
        )

    has_local_configs = local is not None and local.is_dir()
    if origin.library == "transformers" and origin.model and not has_local_configs:
        _fetch_configs(origin)

    if local:
        return Weights(sha256=tree_digest(local), revision=origin.revision)
    file = _fetch_published_weights(origin, origin.revision)
    if origin.library == "torchvision":
        return Weights(sha256=_hash_weights(file), revision=origin.revision)

    # The Hub's cache names a file's folder after its commit.
    commit = file.parent.name
    # Later jobs search at this commit. Doing so now leaves all their answers in the cache.
    _fetch_published_weights(origin, commit)
    return Weights(sha256=_hash_weights(file), revision=commit)


def weights_path(encoding: Encoding, weights: Weights, local: Path | None) -> Path:
    """Return the path of the recorded weights, or raise an error if they have since changed."""
    path = local or _fetch_published_weights(encoding, weights.revision)
    if not path.exists() or _hash_weights(path) != weights.sha256:
        raise changed_weights_error(path, weights)
    return path


def changed_weights_error(path: Path, weights: Weights) -> DgflowError:
    """Return the error for a file or folder that no longer has its recorded hash."""
    return DgflowError(
        f"{path} has changed: its SHA-256 is no longer {weights.sha256}. Restore it, or delete "
        "the backbone's file in results/weights and run again."
    )


def _fetch_configs(origin: Origin) -> None:
    """Download the files that describe a transformers model and its preprocessing."""
    hub_file(origin.model, "config.json", origin.revision)
    older_config = hub_file(origin.model, PREPROCESSOR_CONFIG, origin.revision, optional=True)
    try:
        hub_file(origin.model, PROCESSOR_CONFIG, origin.revision, optional=True)
    except DgflowError:
        # A cache that is used without a network may know only of the older file, which will do.
        if older_config is None:
            raise


def _fetch_published_weights(origin: Origin | Encoding, revision: str) -> Path:
    """Return the weights' file in the library's cache, downloading it first if it is absent."""
    if origin.library == "torchvision":
        return _fetch_torchvision_file(torchvision_weights(origin).url)

    if origin.library == "timm":
        config = timm_config(origin.model)
        if not config.hf_hub_id:
            raise DgflowError(
                f"timm has no weights for '{origin.model}' on the Hugging Face Hub. Give the "
                "backbone the `path` of a local file."
            )
        names = [config.hf_hub_filename] if config.hf_hub_filename else list(WEIGHTS_NAMES)
        return _fetch_first_available(config.hf_hub_id, names, revision)

    # transformers loads a model from a folder, so the configs must lie beside the weights.
    hub_file(origin.model, "config.json", revision)
    hub_file(origin.model, PREPROCESSOR_CONFIG, revision, optional=True)
    index_names = [name + SHARD_INDEX_SUFFIX for name in WEIGHTS_NAMES]
    return _fetch_first_available(origin.model, [*WEIGHTS_NAMES, *index_names], revision)


def _fetch_first_available(repo: str, names: list[str], revision: str) -> Path:
    """Download the first of these files that a repository has, and any shards that it lists."""
    for name in names:
        file = hub_file(repo, name, revision, optional=True)
        if file is not None:
            commit = file.parent.name
            for shard in list_shards(file):
                hub_file(repo, shard.name, commit)
            return file
    expected = " or ".join(name for name in names if not name.endswith(SHARD_INDEX_SUFFIX))
    raise DgflowError(
        f"{repo} has no {expected}. Download the model yourself, and give its folder as the "
        "backbone's `path`."
    )


def list_shards(file: Path) -> list[Path]:
    """Return the shards that an index file lists, or an empty list for any other file."""
    if not file.name.endswith(SHARD_INDEX_SUFFIX):
        return []
    shard_by_tensor = json.loads(file.read_bytes())["weight_map"]
    names = sorted(set(shard_by_tensor.values()))
    return [file.with_name(name) for name in names]


def _hash_weights(path: Path) -> str:
    """Return the hash of a file or folder of weights, or of the shards if it is an index."""
    shards = list_shards(path)
    if not shards:
        return tree_digest(path)
    shard_hashes = [tree_digest(shard) for shard in shards]
    return digest(*shard_hashes)


def _fetch_torchvision_file(url: str) -> Path:
    """Return the file for a URL in torch's cache, downloading it first if it is absent."""
    import torch

    name = url.split("/")[-1]
    file = Path(torch.hub.get_dir(), "checkpoints", name)
    if file.is_file():
        return file

    require_download_allowed(str(file))
    # torchvision puts the start of each file's SHA-256 in its name.
    match = torch.hub.HASH_REGEX.search(name)
    hash_prefix = match[1] if match else None
    file.parent.mkdir(parents=True, exist_ok=True)
    try:
        torch.hub.download_url_to_file(url, str(file), hash_prefix=hash_prefix, progress=False)
    except (OSError, RuntimeError) as error:
        raise download_error(f"{url} to {file}", error) from error
    return file
