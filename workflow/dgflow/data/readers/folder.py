"""Reads a folder of domain/class/image."""

import os
from collections.abc import Iterator
from pathlib import Path

from dgflow.core.errors import DgflowError
from dgflow.data.example import Example, Reading
from dgflow.data.readers.tree import Parts, find_wrapper, is_hidden, place_of


def walk(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Parts]:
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


def read_folder(folder: Path, reading: Reading) -> Iterator[Example]:
    wrapper = find_wrapper(walk(folder), reading)
    for parts in walk(folder):
        place = place_of(parts, wrapper, reading)
        if place and reading.wants(place.domain):
            yield Example(place.domain, place.label, place.id, Path(*parts))
