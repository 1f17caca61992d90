"""Read a column of cells as text or as numbers."""

import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dgflow.core.errors import DgflowError
from dgflow.core.names import tidy
from dgflow.data.rows import Names

MISSING_MARKERS = frozenset(
    {"", "NA", "?", "NaN", "nan", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "NaT"}
)
"""These mean a missing value in every column."""
_SPREADSHEET_ERRORS = {"#DIV/0!", "#VALUE!", "#NUM!"}
_NO_DATES = {"0000-00-00", "9999-12-31"}
MISSING_AMONG_NUMBERS = MISSING_MARKERS | _SPREADSHEET_ERRORS | _NO_DATES | {"None", "-", ".", "na"}
"""Among words, the further markers here could be real categories."""

BOOLEANS = {"true": 1.0, "false": 0.0}
# The decimal mark is looked for in this many rows at first, which is nearly always enough.
ROWS_TRIED_FIRST = 50

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_GROUPED_WHOLE = re.compile(r"[+-]?[1-9]\d{0,2}(?P<separator>[,.'\s])\d{3}((?P=separator)\d{3})*")
# In 1,234.50 or 1 234,50 the number itself shows which mark separates the thousands.
_GROUPED_FRACTION = re.compile(
    rf"(?P<whole>{_GROUPED_WHOLE.pattern})(?!(?P=separator))[.,](?P<fraction>\d+)"
)
_FRACTION = r"^[+-]?(\d*[.,]|\d{1,3}(,\d{3})+\.|\d{1,3}(\.\d{3})+,)\d+([eE][+-]?\d+)?$"
# 1,234 and 1.234 could each be a fraction, or a whole number with a thousands separator.
_AMBIGUOUS_NUMBER = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"


def cell_text(cell: object) -> str:
    """Return a cell as normalized text, which is empty for None and NaN."""
    is_missing = cell is None or cell != cell
    return "" if is_missing else tidy(cell)


def distinct_values(cells: pa.Array) -> tuple[list[Any], NDArray[np.int32]]:
    """Return a column's different values as Python objects, and each cell's index among them."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if pa.types.is_nested(cells.type):
        return cells.to_pylist(), np.arange(len(cells), dtype=np.int32)
    encoded = cells.dictionary_encode(null_encoding="encode")
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()


def to_names(cells: pa.Array, convert: Callable[[Any], str] = cell_text) -> Names:
    """Return the text of each cell. `convert` is called once for each different value."""
    values, indices = distinct_values(cells)
    return np.array([convert(value) for value in values], object)[indices]


def parse_number(text: str, decimal_marks: str = ".") -> float:
    """Return the number that a text spells with one of these decimal marks, or else NaN.

    The words "true" and "false" are 1 and 0.
    """
    text = text.replace("\N{MINUS SIGN}", "-")
    if match := _GROUPED_FRACTION.fullmatch(text):
        return float(match["whole"].replace(match["separator"], "") + "." + match["fraction"])
    match = _GROUPED_WHOLE.fullmatch(text)
    if match and match["separator"] not in decimal_marks:
        return float(text.replace(match["separator"], ""))
    if "." in text and "." not in decimal_marks:
        return np.nan
    if "," in decimal_marks:
        text = text.replace(",", ".")
    if _NUMBER.fullmatch(text):
        return float(text)
    return BOOLEANS.get(text.casefold(), np.nan)


def cast_to_numbers(
    cells: pa.Array, decimal_marks: str, markers: Collection[str]
) -> NDArray[np.float64] | None:
    """Convert a whole column at once, with NaN for the `markers` of a missing value.

    This is the fast way, and returns None unless the column holds nothing else than plain numbers.
    """
    if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
        return _to_floats(cells)
    if pa.types.is_duration(cells.type):
        return cells.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s")
    if not pa.types.is_string(cells.type):
        return None
    if "." in decimal_marks:
        with suppress(pa.ArrowInvalid):
            # A cast is slow where it fails, so a few cells are tried first.
            _to_floats(cells[:ROWS_TRIED_FIRST])
            return _to_floats(cells)

    cells = pc.ascii_trim_whitespace(cells)
    cells = pc.if_else(pc.is_in(cells, pa.array(list(markers))), None, cells)
    if "." not in decimal_marks and pc.any(pc.match_substring(cells, ".")).as_py():
        return None
    if "," in decimal_marks:
        cells = pc.replace_substring(cells, ",", ".")
    with suppress(pa.ArrowInvalid):
        _to_floats(cells[:ROWS_TRIED_FIRST])
        return _to_floats(cells)
    return None


def to_numbers(cells: pa.Array, decimal_marks: str) -> NDArray[np.float64]:
    """Return the number in each cell, with NaN for a cell that holds anything else."""
    numbers = cast_to_numbers(cells, decimal_marks, MISSING_AMONG_NUMBERS)
    if numbers is not None:
        return numbers
    values, indices = distinct_values(cells)
    return np.array([parse_number(cell_text(value), decimal_marks) for value in values])[indices]


def _to_floats(cells: pa.Array) -> NDArray[np.float64]:
    return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def find_decimal_mark(columns: Sequence[pa.Array], usual_mark: str, source: object) -> str:
    """Return the decimal mark that most of the unambiguous fractions in these text columns have.

    If there are none, `usual_mark` is returned. But an ambiguous number with the other mark, such
    as "1,234" where a point is usual, is then an error. Its message starts with `source`.
    """
    for n_rows in (ROWS_TRIED_FIRST, None):
        cells = pa.chunked_array([column[:n_rows] for column in columns], pa.string())
        cells = cells.filter(pc.or_(pc.match_substring(cells, "."), pc.match_substring(cells, ",")))
        cells = pc.utf8_trim_whitespace(cells)
        fractions = cells.filter(pc.match_substring_regex(cells, _FRACTION))
        is_ambiguous = pc.match_substring_regex(fractions, _AMBIGUOUS_NUMBER)
        clear_fractions = fractions.filter(pc.invert(is_ambiguous))
        if len(clear_fractions):
            share_with_comma = pc.mean(pc.match_substring_regex(clear_fractions, ",[^.]*$")).as_py()
            return "," if share_with_comma > 0.5 else "."

    other_mark = "," if usual_mark == "." else "."
    doubtful = fractions.filter(pc.match_substring(fractions, other_mark))
    if len(doubtful):
        raise DgflowError(
            f"{source} has the number '{doubtful[0]}', in which '{other_mark}' could be a decimal "
            "mark or a thousands separator. If it is a decimal mark, give the dataset `decimal: "
            f"'{other_mark}'`. Otherwise give it `decimal: '{usual_mark}'`."
        )
    return usual_mark
