"""Finds a sentence encoder's files, in the user's own folder or on the Hugging Face Hub."""

from collections.abc import Callable
from pathlib import Path, PurePosixPath

from dgflow.backbones.configs import MODEL_CONFIG
from dgflow.backbones.description import Encoding, Origin, Weights
from dgflow.backbones.hub import hub_file
from dgflow.backbones.sentences.settings import (
    ENCODER_CONFIG,
    MODULES_FILE,
    TRANSFORMER_CONFIG,
    Module,
    read_modules,
)
from dgflow.backbones.weights import (
    SHARD_INDEX_SUFFIX,
    WEIGHTS_NAMES,
    changed_weights_error,
    list_shards,
)
from dgflow.core.digest import digest, tree_digest
from dgflow.core.errors import DgflowError

TOKENIZER_FILE = "tokenizer.json"
TOKENIZER_CONFIGS = ("tokenizer_config.json", "special_tokens_map.json", "added_tokens.json")
# An older model has some of these in place of `TOKENIZER_FILE`.
VOCABULARY_FILES = (
    "vocab.txt",
    "vocab.json",
    "merges.txt",
    "spiece.model",
    "spm.model",
    "sentencepiece.bpe.model",
    "tokenizer.model",
)


def fetch_encoder(origin: Origin, local: Path | None) -> Weights:
    """Download an encoder unless it is local, and return the identity of all of its files."""
    if local:
        return Weights(sha256=folder_digest(local), revision=origin.revision)

    first_file = hub_file(origin.model, MODULES_FILE, origin.revision, optional=True)
    first_file = first_file or hub_file(origin.model, MODEL_CONFIG, origin.revision)
    # The Hub's cache names a file's folder after its commit.
    commit = first_file.parent.name
    return Weights(sha256=_Snapshot(origin.model, commit).sha256(), revision=commit)


def encoder_folder(encoding: Encoding, weights: Weights, local: Path | None) -> Path:
    """Return the folder of the recorded files, or raise an error if they have since changed."""
    if local:
        folder = local
        sha256 = folder_digest(local) if local.exists() else None
    else:
        snapshot = _Snapshot(encoding.model, weights.revision)
        folder = snapshot.folder
        sha256 = snapshot.sha256()
    if sha256 != weights.sha256:
        raise changed_weights_error(folder, weights)
    return folder


def folder_digest(folder: Path, hash_files: Callable[[Path], str] = tree_digest) -> str:
    """Return one hash of a user's encoder. `hash_files` hashes the files directly in a folder."""
    if not folder.is_dir():
        raise DgflowError(
            f"{folder} is a file, but the `path` of a sentence encoder must be its folder."
        )
    subfolders = {"", *(module.subfolder for module in read_modules(folder))}
    # A module without settings or weights may have no folder.
    present = sorted(name for name in subfolders if (folder / name).exists())
    return digest({name: hash_files(folder / name) for name in present})


class _Snapshot:
    """The files that an encoder needs from one commit, which are downloaded unless cached.

    A repository may hold the same weights in several formats, so it is not downloaded whole.
    """

    def __init__(self, repo: str, commit: str) -> None:
        self._repo = repo
        self._commit = commit
        self._files: dict[str, Path] = {}

        first_file = self._fetch("", MODULES_FILE) or hub_file(repo, MODEL_CONFIG, commit)
        self.folder = first_file.parent
        self._fetch("", ENCODER_CONFIG)
        transformer, *others = read_modules(self.folder)
        self._fetch_transformer(transformer)
        for module in others:
            self._fetch(module.subfolder, MODEL_CONFIG)
            if module.kind in ("Dense", "LayerNorm"):
                self._fetch_weights(module.subfolder)

    def sha256(self) -> str:
        """Return one hash of all the files, since each of them can change the features."""
        return digest({name: tree_digest(file) for name, file in sorted(self._files.items())})

    def _fetch_transformer(self, module: Module) -> None:
        for name in (MODEL_CONFIG, TRANSFORMER_CONFIG, *TOKENIZER_CONFIGS):
            self._fetch(module.subfolder, name)
        if not self._fetch(module.subfolder, TOKENIZER_FILE):
            for name in VOCABULARY_FILES:
                self._fetch(module.subfolder, name)
        self._fetch_weights(module.subfolder)

    def _fetch_weights(self, subfolder: str) -> None:
        for whole_name in WEIGHTS_NAMES:
            for name in (whole_name, whole_name + SHARD_INDEX_SUFFIX):
                if file := self._fetch(subfolder, name):
                    for shard in list_shards(file):
                        self._fetch(subfolder, shard.name)
                    return
        expected = " or ".join(str(PurePosixPath(subfolder, name)) for name in WEIGHTS_NAMES)
        raise DgflowError(f"{self._repo} has no {expected}.")

    def _fetch(self, subfolder: str, name: str) -> Path | None:
        """Return the local path of a file, or None if the repository does not have it."""
        full_name = str(PurePosixPath(subfolder, name))
        file = hub_file(self._repo, full_name, self._commit, optional=True)
        if file:
            self._files[full_name] = file
        return file
