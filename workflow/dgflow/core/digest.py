"""Hashes that are the same in every process and on every machine."""

import hashlib
import json
from pathlib import Path


def canonical_json(value: object) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"))


def digest(*values: object) -> str:
    return hashlib.sha256(canonical_json(values).encode()).hexdigest()


def file_digest(path: Path, algorithm: str = "sha256") -> str:
    with path.open("rb") as file:
        hashed = hashlib.file_digest(file, lambda: hashlib.new(algorithm, usedforsecurity=False))
    return hashed.hexdigest()


def seed_from(*names: object) -> int:
    """A 60-bit seed that depends on names, so that no position in a list can change it."""
    return int(digest(*names)[:15], 16)


def tree_digest(path: Path) -> str:
    """The SHA-256 of a file, or a digest of the visible files directly in a folder."""
    if not path.is_dir():
        return file_digest(path)
    return digest({file.name: file_digest(file) for file in path.glob("[!.]*") if file.is_file()})
