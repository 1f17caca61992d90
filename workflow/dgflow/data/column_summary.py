"""Describe how each column of a table was read, for `dgflow check` and `dgflow compare` to show."""

from dataclasses import dataclass, field

import numpy as np

from dgflow.data.columns import Column
from dgflow.data.missing_codes import NumberRange

N_EXAMPLES = 3


@dataclass(frozen=True)
class ColumnSummary:
    """How one column of a table was read.

    Attributes
    ----------
    name : str
    role : str
        One of those in `Reading.column_roles`.
    type : str
        A feature's `ColumnType`. It is "free text" for a text, and empty for other columns.
    missing_share : float or None
        The share of the rows in which a feature is missing.
    examples : list of str
        A few of its values. For numbers and dates they include the least and the greatest.
    """

    name: str
    role: str
    type: str = ""
    missing_share: float | None = None
    examples: list[str] = field(default_factory=list)


def format_number(number: float) -> str:
    """Return a 32-bit float with just the digits that it has, such as "-999.9" or "63"."""
    rounded = float(f"{number:.7g}")
    return f"{rounded:.15g}"


def example_cells(column: Column, numbers: NumberRange, first_value: float) -> list[str]:
    """Return the least, the first and the greatest value of a column that is not a category."""
    if not numbers.n_present:
        return []
    values = sorted({*numbers.extremes, first_value})
    if column.type == "boolean":
        return ["true" if value else "false" for value in values]
    if column.type == "date":
        days = np.array(values, np.int64).astype("datetime64[h]").astype("datetime64[D]")
        return [str(day) for day in np.unique(days)]
    return [format_number(value) for value in values]
