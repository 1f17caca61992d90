"""Check that files can be written, and write them so that a crash never leaves half of one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dgflow.core.errors import DgflowError


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to, which replaces `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # The name is fixed, so that the next attempt overwrites whatever a killed one left behind.
    draft = path.with_name(f".{path.name}.draft")
    try:
        yield draft
        with draft.open("rb") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Write a UTF-8 text file atomically, without translating its line endings."""
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="")


def is_writable(folder: Path) -> bool:
    """Return whether files can be created in a folder, or, if it is missing, in its parent."""
    if not folder.exists():
        return is_writable(folder.absolute().parent)
    return os.access(folder, os.W_OK | os.X_OK)


def require_writable(*folders: Path) -> None:
    """Raise a `DgflowError` that names the first of these folders that is read-only."""
    for folder in folders:
        if not is_writable(folder):
            raise DgflowError(
                f"cannot write to {folder.absolute()}, because it is read-only. "
                "Make it writable, or work in a copy of the project."
            )
