"""Compute hashes that are the same in every process and on every machine."""

import hashlib
import json
from pathlib import Path

SEED_HEX_DIGITS = 15


def canonical_json(value: object) -> str:
    """Return a value as JSON with sorted keys and no spaces, so that it has only one spelling."""
    return json.dumps(value, sort_keys=True, separators=(",", ":"))


def digest(*values: object) -> str:
    """Return the SHA-256 of any values that JSON can hold, in hexadecimal."""
    return hashlib.sha256(canonical_json(values).encode()).hexdigest()


def file_digest(path: Path, algorithm: str = "sha256") -> str:
    """Return the hash of a file's content, in hexadecimal. `algorithm` is a name in `hashlib`."""
    with path.open("rb") as file:
        hashed = hashlib.file_digest(file, lambda: hashlib.new(algorithm, usedforsecurity=False))
    return hashed.hexdigest()


def tree_digest(path: Path) -> str:
    """Return the SHA-256 of a file, or a digest of the visible files directly in a folder."""
    if not path.is_dir():
        return file_digest(path)
    return digest({file.name: file_digest(file) for file in path.glob("[!.]*") if file.is_file()})


def seed_from(*names: object) -> int:
    """Return a 60-bit random seed that depends only on the given names.

    A seed such as `seed_from("folds", 0)` stays the same when other domains, methods or trials are
    added, which a seed taken from a position in a list would not.
    """
    return int(digest(*names)[:SEED_HEX_DIGITS], 16)
