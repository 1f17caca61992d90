"""Finds files on disk."""

import os
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from dgflow.core.errors import DgflowError
from dgflow.core.names import tidy
from dgflow.data.readers.words import is_hidden


def walk(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[tuple[str, ...]]:
    """Every visible file, in order. Follows links, but not round in a circle."""
    real = folder.resolve()
    if real in above:
        return
    # Bare names, since one folder may hold a million files.
    names, folders = list[str](), set[str]()
    try:
        with os.scandir(folder) as entries:
            for entry in (each for each in entries if not is_hidden(each.name)):
                names.append(entry.name)
                if entry.is_dir():
                    folders.add(entry.name)
    except OSError as error:
        raise DgflowError(f"cannot list {folder}: {error.strerror}") from error
    names.sort()
    for name in names:
        if name in folders:
            yield from ((name, *parts) for parts in walk(folder / name, (*above, real)))
        else:
            yield (name,)


def is_file(path: Path) -> bool:
    """False too for a name that no file could have, on which `Path.is_file` raises."""
    return os.path.isfile(path)  # noqa: PTH113


def as_on_disk(folder: Path, path: Path) -> Path:
    """The path with its accents in the Unicode form that the files in `folder` have."""
    if str(path).isascii() or os.path.lexists(folder / path):
        return path
    found = Path()
    for name in path.parts:
        here = folder / found
        spellings = _accented(here, here.stat().st_mtime_ns) if os.path.isdir(here) else {}  # noqa: PTH112
        found /= spellings.get(tidy(name), name)
    return found


@lru_cache(maxsize=64)
def _accented(folder: Path, changed_at: int) -> dict[str, str]:
    return {tidy(file.name): file.name for file in folder.iterdir() if not file.name.isascii()}
