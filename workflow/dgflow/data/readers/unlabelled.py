"""Reads examples that have no domain or label yet, for prediction."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from dgflow.core.errors import DgflowError
from dgflow.data.images import REMEDIES, is_image
from dgflow.data.messages import Messages
from dgflow.data.readers.arrays import ARRAY_SUFFIXES, load_arrays
from dgflow.data.readers.matching import InputSchema, Warn, matched, open_for
from dgflow.data.readers.table import ExampleTable
from dgflow.data.readers.table_file import is_table
from dgflow.data.readers.walking import walk
from dgflow.data.readers.words import printable


class Unlabelled(NamedTuple):
    id: str
    content: Path | bytes | Image.Image | NDArray[np.float32] | None
    """None if it cannot be read, for the reason in `fault`."""
    fault: str = ""


def read_unlabelled(path: Path, input_schema: InputSchema, warn: Warn) -> Iterator[Unlabelled]:
    name = path.name.casefold()
    if not path.exists():
        raise DgflowError(f"{path} does not exist.")
    if path.is_dir():
        return _images_in(path, warn)
    if is_image(name) or path.suffix.casefold() in REMEDIES:
        return iter([Unlabelled(printable(path.name), path)])
    if name.endswith(ARRAY_SUFFIXES):
        features, text = load_arrays(path, input_schema.table.columns)
        input_schema.warn_of_unnamed(path, warn)
        ids = text.get("id") or map(str, range(1, 1 + len(features)))
        return map(Unlabelled, ids, features)
    if is_table(name):
        return rows_of(matched(input_schema, open_for(input_schema, path, warn), warn), path.parent)
    raise DgflowError(f"{path} is not an image, a folder, a table or an array.")


def count_images(path: Path) -> int | None:
    """Those of a table cannot be counted without reading it."""
    return sum(is_image(parts[-1]) for parts in walk(path)) if path.is_dir() else None


def rows_of(table: ExampleTable, folder: Path) -> Iterator[Unlabelled]:
    for row, (where, cells) in enumerate(table.rows(), start=1):
        table.reading.problems = faults = Messages()
        content = table.content(where, cells) if table.fits(where, cells) else None
        content = folder / content if isinstance(content, Path) else content
        yield Unlabelled(table.identifier(cells) or str(row), content, "; ".join(faults.lines(3)))


def _images_in(folder: Path, warn: Warn) -> Iterator[Unlabelled]:
    others, first, remedies = 0, "", set[str]()
    for parts in walk(folder):
        if is_image(parts[-1]):
            yield Unlabelled(printable("/".join(parts)), folder.joinpath(*parts))
        else:
            others, first = others + 1, first or printable("/".join(parts))
            remedies.update(filter(None, [REMEDIES.get(Path(parts[-1]).suffix.casefold())]))
    if others:
        more = f" and {others - 1:,} more" * (others > 1)
        warn(" ".join([f"passed over, as not named like an image: {first}{more}.", *remedies]))
