"""Turn a row's cells into a feature vector, and report the cells that are not usable numbers."""

import re
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dgflow.core.limits import FEATURE_MAGNITUDE
from dgflow.core.names import quoted
from dgflow.data.example import Reading
from dgflow.data.images import is_image

MAX_CHARACTERS_SHOWN = 40
# A cell may hold a whole image, so only its start is looked at for a message.
MAX_CHARACTERS_EXAMINED = 200
HUGE_VALUE_REMEDY = "If it stands for a missing value, fill that in; else rescale the column."

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_BOOLEANS = {"true": 1.0, "false": 0.0}


def parse_number(cell: object, decimal_mark: str = ".") -> float:
    """Return a cell's value as a float, or NaN if it is neither a number nor true or false."""
    if not isinstance(cell, str):
        try:
            return float(cell)  # type: ignore[arg-type]
        except (TypeError, ValueError):
            return np.nan

    text = cell.strip().replace("\N{MINUS SIGN}", "-")
    if decimal_mark == ",":
        if "." in text:
            return np.nan
        text = text.replace(",", ".")
    if _NUMBER.fullmatch(text):
        return float(text)
    return _BOOLEANS.get(text.casefold(), np.nan)


def parse_list(cell: object) -> list[Any] | None:
    """Return the list in a cell, or None if it holds none.

    Text such as "[1, 2]" or "[1 2]" counts, because that is how pandas writes a list to CSV.
    """
    if isinstance(cell, list):
        return cell
    if isinstance(cell, str) and cell.startswith("[") and cell.endswith("]"):
        return cell[1:-1].replace(",", " ").split()
    return None


def to_feature_vector(
    numbers: NDArray[Any],
    cells: Sequence[Any] | NDArray[Any],
    location: str,
    reading: Reading,
    column_names: Sequence[str] = (),
) -> NDArray[np.float32] | None:
    """Convert one example's features to float32, and report those that are huge or not finite.

    Parameters
    ----------
    numbers : array of shape (n_features,)
        The parsed features.
    cells : sequence of length n_features
        The same features as they were written, to be quoted in messages.
    location : str
        The row's place in a message, such as "north.csv, row 7".
    reading : Reading
        The place for messages. Each column's problem is shown once, however many rows have it.
    column_names : sequence of str
        The features' names. If they have none, only the row's first bad feature is reported.

    Returns
    -------
    array of shape (n_features,) or None
        The features, or None if one of them is not finite.
    """
    with np.errstate(over="ignore"):
        vector = numbers.astype(np.float32, copy=False)
    is_usable = np.abs(vector) < FEATURE_MAGNITUDE  # This is false for NaN too.
    bad_indices = np.flatnonzero(~is_usable)

    reported_indices = bad_indices if column_names else bad_indices[:1]
    for index in reported_indices:
        cell = cells[index]
        text = _abbreviate(cell)
        if column_names:
            column = column_names[index]
            cell_location = f"{location}, column '{column}'"
        else:
            column = ""
            cell_location = f"{location}, column {index}"

        if np.isfinite(vector[index]):
            reading.add_overridable_error(
                "huge_values",
                f"{cell_location}: {text} is so large that sums of squares overflow",
                HUGE_VALUE_REMEDY,
                topic=f"huge {column}",
            )
        elif np.isfinite(numbers[index]):
            reading.problems.add(
                f"{cell_location}: {text} is too large for a 32-bit float",
                HUGE_VALUE_REMEDY,
                topic=f"overflow {column}",
            )
        else:
            problem = f"'{text}' is not a finite number" if text else "the feature is empty"
            remedy = _remedy_for_column(column, cell) if column_names else ""
            reading.problems.add(
                f"{cell_location}: {problem}", remedy, topic=f"not finite {column}"
            )
    return vector if np.isfinite(vector[bad_indices]).all() else None


def _abbreviate(cell: object) -> str:
    """Return a cell as text that is short enough for a message."""
    if cell is None:
        return ""
    start = str(cell)[:MAX_CHARACTERS_EXAMINED]
    return textwrap.shorten(start, MAX_CHARACTERS_SHOWN, placeholder="…")


def _remedy_for_column(column: str, cell: object) -> str:
    """Return advice on a column that is not numeric, judging by one of its cells."""
    if parse_list(cell):
        role = "features"
    elif isinstance(cell, dict | bytes):
        role = "image"
    elif is_image(str(cell).strip()):
        role = "path"
    else:
        return "Put numbers there, or name the column in `ignore_columns`."
    return f"Set `columns: {{{role}: {quoted(column)}}}`, or name the column in `ignore_columns`."
