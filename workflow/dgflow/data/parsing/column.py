"""Decide the type of a feature column, and convert its cells as `data/columns.py` describes."""

import math
import re
import zlib
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dgflow.data.columns import Column, ColumnType
from dgflow.data.parsing import dates
from dgflow.data.parsing.cells import (
    BOOLEANS,
    MISSING_AMONG_NUMBERS,
    MISSING_MARKERS,
    cast_to_numbers,
    cell_text,
    distinct_values,
    parse_number,
)

# While a table is checked, a hash stands for each category in the matrix of features. Models use
# the text, so a collision cannot confuse them. A 32-bit float holds every whole number below this.
N_CATEGORY_HASHES = 2**24
MAX_CATEGORIES_COUNTED = 10_000

_WHOLE_NUMBER = re.compile(r"(?P<sign>-?)0*(?P<digits>\d+)(\.0*)?", re.ASCII)


class ParsedCells(NamedTuple):
    """The values of some of a column's cells.

    Attributes
    ----------
    values : array of shape (n_cells,)
        Each cell's number, which is NaN if the cell is missing or is a misfit.
    misfits : sequence of int
        The positions of the cells that do not have the column's type, such as words among numbers.
    categories : DictionaryArray or None
        Each cell's text, if the column is categorical.
    """

    values: NDArray[np.float32]
    misfits: Sequence[int] = ()
    categories: pa.DictionaryArray | None = None


class ColumnParser:
    """A converter of one column's cells, which is given them a block at a time.

    Parameters
    ----------
    column : Column
    missing : collection of str
        The values that mean "missing" in this column, besides the usual markers.
    has_type : bool
        Whether `column.type` is known. If not, the first block that has any values decides it.

    Attributes
    ----------
    category_counts : Counter
        How often each category has occurred, if the cells decided that the column is categorical.
    ambiguous_date : str
        A date that had to be read without knowing whether its day or its month is first, or "".
    """

    def __init__(self, column: Column, missing: Collection[str], has_type: bool) -> None:
        self.column = column
        self.has_type = has_type
        self.is_declared = has_type
        self.category_counts: Counter[str] = Counter()
        self.ambiguous_date = ""
        self._missing = {*missing, *map(category_name, missing)}
        self._is_date_order_fixed = False
        # Only the column of a trained model comes with its categories.
        self._known_categories = {_with_plain_spaces(name): name for name in column.categories}
        self._known_categories |= {name: name for name in column.categories}

    def start_file(self) -> None:
        """Get ready for the cells of another file, which may write its dates in another way."""
        self._is_date_order_fixed = False

    def parse(self, cells: pa.Array, decimal_marks: str) -> ParsedCells:
        """Convert a block of cells, in which numbers have one of the `decimal_marks`."""
        if pa.types.is_dictionary(cells.type) and not self.has_type:
            self._set_type("category")
            self.is_declared = True
        # A column whose type is still unknown is tried as numbers too.
        if self.column.type == "number":
            numbers = cast_to_numbers(cells, decimal_marks, MISSING_AMONG_NUMBERS | self._missing)
            if numbers is not None:
                values = mask_missing_codes(numbers, self._missing)
                if self.has_type or not np.isnan(values).all():
                    self.has_type = True
                    return ParsedCells(values)

        # From here on each different value is looked at once, however many cells have it.
        distinct, indices = distinct_values(cells)
        texts = [self._text_unless_missing(value) for value in distinct]
        counts = np.bincount(indices).tolist()
        if not self.has_type and any(texts):
            self._set_type(_commonest_type(texts, counts, decimal_marks))
        if self.column.type == "category":
            return self._parse_categories(texts, counts, indices)

        if self.column.type == "date":
            numbers = self._parse_dates(texts)
        else:
            numbers = np.array([parse_number(text, decimal_marks) for text in texts])
        is_misfit = np.isnan(numbers) & [text not in MISSING_AMONG_NUMBERS for text in texts]
        values = mask_missing_codes(numbers, self._missing)
        return ParsedCells(values[indices], np.flatnonzero(is_misfit[indices]).tolist())

    def _set_type(self, column_type: ColumnType) -> None:
        self.column = replace(self.column, type=column_type)
        self.has_type = True

    def _text_unless_missing(self, value: object) -> str:
        text = cell_text(value)
        is_missing = text in MISSING_MARKERS or text in self._missing
        if self._missing and not is_missing:
            is_missing = category_name(text) in self._missing
        return "" if is_missing else text

    def _parse_categories(
        self, texts: list[str], counts: list[int], indices: NDArray[np.int32]
    ) -> ParsedCells:
        names = [self._category_of(text) or None for text in texts]
        hashes = np.full(len(names), np.nan, np.float32)
        for position, name in enumerate(names):
            if name is None:
                continue
            hashes[position] = category_hash(name)
            if name in self.category_counts or len(self.category_counts) < MAX_CATEGORIES_COUNTED:
                self.category_counts[name] += counts[position]
        categories = pa.array(names, pa.string()).dictionary_encode().take(indices)
        return ParsedCells(hashes[indices], categories=categories)

    def _category_of(self, text: str) -> str:
        """Return a cell's category, which is a known one if only their spaces differ."""
        name = category_name(text)
        known = self._known_categories
        return known.get(name) or known.get(_with_plain_spaces(name), name)

    def _parse_dates(self, texts: list[str]) -> NDArray[np.float64]:
        """Return each date as its hours since 1970.

        A file's first dates may show that it has the day and the month the other way round than
        was expected. After those, a date in the other order is a misfit.
        """
        texts = ["" if text in MISSING_AMONG_NUMBERS else text for text in texts]
        two_way_dates = dates.find_two_way_dates(texts)
        if two_way_dates and not self._is_date_order_fixed:
            day_first = dates.infer_day_first(two_way_dates)
            if day_first is not None:
                self.column = replace(self.column, day_first=day_first)
            elif self.column.day_first is None:
                self.ambiguous_date = two_way_dates[0]
            self._is_date_order_fixed = self.column.day_first is not None
        return np.array([dates.parse_date(text, bool(self.column.day_first)) for text in texts])


def category_hash(name: str) -> int:
    """Return the number that stands for a category in a stored row."""
    return zlib.crc32(name.encode()) % N_CATEGORY_HASHES


def category_name(text: str) -> str:
    """Return the one spelling of a category that every program's way of writing it leads to.

    For example, pandas turns the code 007 into 7, or into 7.0 if its column has a missing value.
    """
    if match := _WHOLE_NUMBER.fullmatch(text):
        return match["sign"] + match["digits"]
    return text.casefold() if text.casefold() in BOOLEANS else text


def type_of_text(text: str, decimal_marks: str) -> ColumnType:
    """Return the type that one cell's text has by itself."""
    if text.casefold() in BOOLEANS:
        return "boolean"
    if not math.isnan(parse_number(text, decimal_marks)):
        return "number"
    return "date" if dates.is_date(text) else "category"


def mask_missing_codes(numbers: NDArray[Any], missing: Collection[str]) -> NDArray[np.float32]:
    """Return numbers as 32-bit floats, with NaN for those that `missing` names, such as "-9999"."""
    with np.errstate(over="ignore"):
        values = numbers.astype(np.float32)
    for code in missing_numbers(missing):
        values[values == code] = np.nan
    return values


@np.errstate(over="ignore")
def missing_numbers(missing: Collection[str]) -> list[np.float32]:
    """Return the number that each text of `missing` spells, or NaN if it spells none."""
    codes = []
    for text in missing:
        is_infinite = text.lstrip("+-").casefold() == "inf"
        codes.append(np.float32(float(text) if is_infinite else parse_number(text, ".,")))
    return codes


def _with_plain_spaces(name: str) -> str:
    """Return a name with one ordinary space between its words, in place of a no-break one."""
    return " ".join(name.split())


def _commonest_type(texts: list[str], counts: list[int], decimal_marks: str) -> ColumnType:
    """Return the type that most cells have, given each different text and its number of cells."""
    cells_by_type: Counter[ColumnType] = Counter()
    for text, count in zip(texts, counts, strict=True):
        if text not in MISSING_AMONG_NUMBERS:
            cells_by_type[type_of_text(text, decimal_marks)] += count
    # "true", "false" and "maybe" are categories, but "true" beside 0.5 is a number.
    if set(cells_by_type) == {"boolean"}:
        return "boolean"
    del cells_by_type["boolean"]
    return max(cells_by_type, key=cells_by_type.__getitem__, default="category")
