"""The feature columns of a table, and the number that stands for a cell of each type.

Every cell becomes one 32-bit float, which is NaN for a missing value:

========  ==========================================================================
number    The number itself.
boolean   1 for true, and 0 for false.
date      The whole hours since the start of 1970, by the local clock.
category  Its index in `Column.categories`, or `UNSEEN` if it is not one of those.
========  ==========================================================================

`Preprocessing` turns these numbers into what a model can learn from.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

ColumnType = Literal["number", "boolean", "date", "category"]

UNSEEN = -1


@dataclass(frozen=True)
class Column:
    """One feature column of a table.

    Attributes
    ----------
    name : str
    type : {"number", "boolean", "date", "category"}
    categories : tuple of str
        The categories that a stored dataset or a model knows. It is empty while a dataset's files
        are being read, as `Rows` holds the categories as text.
    day_first : bool or None
        Whether a date such as 01/02/2024 is the first of February. It is None if the column has
        no dates of that form.
    """

    name: str
    type: ColumnType = "number"
    categories: tuple[str, ...] = ()
    day_first: bool | None = None


def needs_encoding(columns: Iterable[Column]) -> bool:
    """Return whether any of the columns is a category or a date, and so is no amount."""
    return any(column.type in ("category", "date") for column in columns)


def encoded_types(columns: Sequence[Column]) -> tuple[str, ...]:
    """Return the columns' types as a job's key holds them, which is only if any needs encoding."""
    return tuple(column.type for column in columns) if needs_encoding(columns) else ()
