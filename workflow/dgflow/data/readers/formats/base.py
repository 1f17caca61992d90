"""The interface of every table format, and the conversion of Python values to Arrow columns."""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from types import NoneType
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from PIL.Image import Image

from dgflow.core.errors import DgflowError

BLOCK_BYTES = 2**22
BYTES_PER_CELL = 8
# Each column of a block has a fixed cost, so the blocks of a very wide table are larger.
MIN_BYTES_PER_COLUMN = 2**11
# A cell takes about this much memory while it is a Python object.
BYTES_PER_PYTHON_CELL = 32
PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")

HeaderScorer = Callable[[list[str]], int]
"""A header scorer rates how much a row's cells look like the header. Higher is better."""

NumberedRow = tuple[int, Sequence[Any]]
"""This is the number of a row, for messages, and its cells."""


class Block(NamedTuple):
    """Some consecutive rows of a table.

    Attributes
    ----------
    row_numbers : array of shape (n_rows,)
        Each row's number in messages, which is its line in a text file or a sheet.
    columns : list of pyarrow.Array
        One array for each name in the header. A text file gives strings, and other files give
        their own types. A category that the file declares is a dictionary array.
    faults : dict of int to int
        The number of cells in each row that has too many or too few, by its position in the block.
    """

    row_numbers: NDArray[np.int64]
    columns: list[pa.Array]
    faults: dict[int, int]


class TableFile(Protocol):
    """The interface that every table format implements. It gives no meaning to the columns."""

    path: Path
    header: list[str]

    def blocks(self) -> Iterator[Block]:
        """Yield the rows in blocks of a few megabytes. Each call starts from the top."""


def block_bytes(n_columns: int) -> int:
    """Return the size that a block of so many columns should have."""
    return max(BLOCK_BYTES, MIN_BYTES_PER_COLUMN * n_columns)


def rows_per_block(n_columns: int, bytes_per_cell: float = BYTES_PER_CELL) -> int:
    """Return the number of rows that fill a block."""
    bytes_per_row = max(n_columns, 1) * max(bytes_per_cell, BYTES_PER_CELL)
    return max(1, int(block_bytes(n_columns) / bytes_per_row))


def number_blocks(batches: Iterable[list[pa.Array]]) -> Iterator[Block]:
    """Turn batches of columns into blocks whose rows are counted from 1."""
    first_row = 1
    for columns in batches:
        n_rows = len(columns[0]) if columns else 0
        if n_rows > 0:
            row_numbers = np.arange(first_row, first_row + n_rows)
            yield Block(row_numbers, [_plain_text(column) for column in columns], {})
        first_row += n_rows


def _plain_text(column: pa.Array) -> pa.Array:
    """Return a column, with Arrow's other types for text changed to the usual one."""
    is_other_text = column.type in (pa.large_string(), pa.string_view())
    return column.cast(pa.string()) if is_other_text else column


def gather_blocks(rows: Iterable[NumberedRow], width: int, min_cells: int = 0) -> Iterator[Block]:
    """Gather rows of Python values into blocks with `width` columns.

    A long row is cut, and is a fault unless its surplus cells are empty. A short row is filled up
    with nulls, and is a fault if it has some cells, but fewer than `min_cells`.
    """
    rows = iter(rows)
    while batch := list(islice(rows, rows_per_block(width, BYTES_PER_PYTHON_CELL))):
        faults = {}
        fitted_rows = []
        for position, (_, cells) in enumerate(batch):
            if len(cells) != width:
                is_long = _has_content(cells[width:])
                is_short = len(cells) < min_cells and _has_content(cells)
                if is_long or is_short:
                    faults[position] = len(cells)
                cells = [*cells[:width], *[None] * (width - len(cells))]
            fitted_rows.append(cells)
        row_numbers = np.array([number for number, _ in batch])
        columns = [to_arrow(values) for values in zip(*fitted_rows, strict=True)]
        yield Block(row_numbers, columns, faults)


def _has_content(cells: Sequence[Any]) -> bool:
    return any(cell is not None and str(cell).strip() for cell in cells)


def to_arrow(values: Sequence[Any]) -> pa.Array:
    """Return Python values as an Arrow array of their type, or of text if their types differ.

    As text, the label 1 beside 1.5 stays "1". Images become what Hugging Face stores for them.
    """
    types = set(map(type, values)) - {NoneType}
    if any(issubclass(kind, Image) for kind in types) or (bytes in types and len(types) > 1):
        return pa.array([_image_record(value) for value in values])
    if types <= {str}:
        return pa.array(values, pa.string())
    if len(types) == 1 or types == {list, np.ndarray}:
        with suppress(pa.ArrowException, OverflowError):
            return pa.array(values, from_pandas=True)
    # NaN is the only value that differs from itself.
    texts = [None if value is None or (value != value) is True else str(value) for value in values]
    return pa.array(texts, pa.string())


def _image_record(value: Any) -> dict[str, Any] | None:
    """Return a Pillow image, an encoded image or a path as `{"bytes": …, "path": …}`."""
    if value is None or isinstance(value, dict):
        return value
    if isinstance(value, Image):
        buffer = io.BytesIO()
        value.save(buffer, "PNG" if value.mode in PNG_MODES else "TIFF", exif=value.getexif())
        value = buffer.getvalue()
    if isinstance(value, bytes):
        return {"bytes": value, "path": None}
    return {"bytes": None, "path": str(value)}


@contextmanager
def reading_as(path: Path, format_name: str) -> Iterator[None]:
    """Turn any failure of a library to read a file into a `DgflowError`."""
    try:
        yield
    except DgflowError:
        raise
    except Exception as error:  # Parsers raise many kinds of error.
        raise DgflowError(f"{path} is damaged or is not {format_name}: {error}") from error
