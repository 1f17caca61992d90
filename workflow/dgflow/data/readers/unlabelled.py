"""Reads examples that have no domain or label yet, for prediction."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from dgflow.core.errors import DgflowError
from dgflow.data.example import Example, Reading
from dgflow.data.readers.folder import walk
from dgflow.data.readers.npz import load_npz
from dgflow.data.readers.table import TABLE_SUFFIXES, ExampleTable
from dgflow.data.readers.tree import is_image, printable


def read_unlabelled(
    path: Path, reading: Reading, feature_names: Sequence[str]
) -> Iterator[Example]:
    """A table's features are taken by name, in the order of `feature_names`."""
    name = path.name.casefold()
    if not path.exists():
        raise DgflowError(f"{path} does not exist.")
    if path.is_dir():
        for parts in filter(lambda parts: is_image(parts[-1]), walk(path)):
            yield Example("", "", printable("/".join(parts)), Path(*parts))
    elif is_image(name):
        yield Example("", "", printable(path.name), Path(path.name))
    elif name.endswith(".npz"):
        features, text = load_npz(path, reading, required=())
        for row, vector in enumerate(features):
            yield Example("", "", text["id"][row] if "id" in text else str(row + 1), vector)
    elif name.endswith(TABLE_SUFFIXES):
        table = ExampleTable(path, reading, labelled=False, features=feature_names)
        for row, (where, cells) in enumerate(table.rows(), start=1):
            if (content := table.content(where, cells)) is not None:
                yield Example("", "", table.identifier(cells) or str(row), content)
    else:
        raise DgflowError(f"{path} is not an image, a folder, a table or an .npz.")
