"""What an evaluation has found, both as values for programs and as text for people."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from dgflow.report.table import Table

MOST_ROWS_SHOWN = 12


@dataclass
class Findings:
    """The result of judging a sample.

    Attributes
    ----------
    values : dict
        The entries of the result, as `dgflow evaluate --json` prints them.
    sentences : list of str
        The summary, of which the first sentence is the answer.
    notes, warnings : list of str
        How the values were computed, and what may make them misleading.
    tables : list of Table
        The tables of the page. The first is printed too.
    """

    values: dict[str, Any] = field(default_factory=dict)
    sentences: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)


def worst_first_table(
    title: str, caption: str, columns: Sequence[str], rows: Sequence[Sequence[str]]
) -> Table:
    """Return a table of only the first rows, which are the worst, so that the page stays short."""
    if len(rows) > MOST_ROWS_SHOWN:
        caption += f" These are the worst {MOST_ROWS_SHOWN} of {len(rows):,}; `--json` gives all."
    return Table(title, caption, columns, rows[:MOST_ROWS_SHOWN])


def finite_or_none(number: float) -> float | None:
    """Return a number as a plain float, or None if JSON has no way to write it."""
    return float(number) if math.isfinite(number) else None
