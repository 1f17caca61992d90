"""Find files on disk, and turn their paths into text."""

import os
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from dgflow.core.errors import DgflowError
from dgflow.core.names import tidy

PathParts = tuple[str, ...]
"""A relative path is held as its parts, such as `("photo", "dog", "1.jpg")`."""

SYSTEM_NAMES = {"__macosx", "__pycache__", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin"}


def walk(folder: Path, ancestors: tuple[Path, ...] = ()) -> Iterator[PathParts]:
    """Yield every visible file in a folder and its subfolders, sorted by name.

    Parameters
    ----------
    folder : Path
        The folder to list. Symbolic links in it are followed.
    ancestors : tuple of Path
        The resolved folders that led here, which the recursion uses to stop at a cycle of links.

    Yields
    ------
    tuple of str
        The parts of a file's path, relative to `folder`.
    """
    resolved = folder.resolve()
    if resolved in ancestors:
        return

    # Only the names are kept, because one folder may hold a million files.
    names: list[str] = []
    subfolder_names: set[str] = set()
    try:
        with os.scandir(folder) as entries:
            for entry in entries:
                if is_hidden(entry.name):
                    continue
                names.append(entry.name)
                if entry.is_dir():
                    subfolder_names.add(entry.name)
    except OSError as error:
        raise DgflowError(f"cannot list {folder}: {error.strerror}") from error

    names.sort()
    for name in names:
        if name in subfolder_names:
            for parts in walk(folder / name, (*ancestors, resolved)):
                yield (name, *parts)
        else:
            yield (name,)


def is_hidden(name: str) -> bool:
    """Return whether a file or folder is hidden, or was made by the operating system."""
    return name.startswith(".") or name.casefold() in SYSTEM_NAMES


def is_file(path: Path) -> bool:
    """Return whether a file exists, even for an impossible name on which `Path.is_file` raises."""
    return os.path.isfile(path)  # noqa: PTH113


def printable(name: str) -> str:
    """Return a file name with any bytes that are not UTF-8 written as backslash escapes."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def join_parts(parts: PathParts) -> str:
    """Return a path as text with forward slashes, as it appears in ids and messages."""
    return tidy(printable("/".join(parts)))


def match_spelling_on_disk(folder: Path, path: Path) -> Path:
    """Return a path within `folder`, with its accents encoded as they are on disk.

    Unicode can write "é" as one character or as two, and a table may not use the same form as the
    files that it lists.
    """
    if str(path).isascii() or os.path.lexists(folder / path):
        return path

    path_on_disk = Path()
    for name in path.parts:
        parent = folder / path_on_disk
        spellings = {}
        if os.path.isdir(parent):  # noqa: PTH112
            spellings = _non_ascii_names(parent, parent.stat().st_mtime_ns)
        path_on_disk /= spellings.get(tidy(name), name)
    return path_on_disk


@lru_cache(maxsize=64)
def _non_ascii_names(folder: Path, modified_at: int) -> dict[str, str]:
    """Return a folder's non-ASCII names as they are on disk, keyed by their normalized form.

    `modified_at` is only part of the cache's key, so that a changed folder is listed again.
    """
    return {tidy(file.name): file.name for file in folder.iterdir() if not file.name.isascii()}
