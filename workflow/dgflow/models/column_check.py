"""Counts the odd cells in a stream of a table's rows, and words the warnings about its columns."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from dgflow.core.names import join_names
from dgflow.data.parsing.misfits import abbreviate
from dgflow.data.preprocessing import FeatureMatrix, describe_column
from dgflow.evaluation.shift.columns import ColumnSummary
from dgflow.evaluation.shift.ranges import Mask
from dgflow.models.record import SavedModel

MOST_WARNINGS = 5
N_NAMES_SHOWN = 3


class _Finding(NamedTuple):
    """A warning about the column at one position, and the number of cells that it concerns."""

    n_cells: int
    position: int
    message: str


class ColumnCheck:
    """The check of one batch's columns.

    Parameters
    ----------
    saved : SavedModel
    summary : ColumnSummary

    Attributes
    ----------
    unknown_categories : mapping
        Some values that the model does not know, by their column's position, to quote in warnings.
    """

    def __init__(self, saved: SavedModel, summary: ColumnSummary) -> None:
        self._saved = saved
        self._summary = summary
        n_columns = len(summary.missing_share)
        self._counts = summary.count(np.empty((0, n_columns)))
        self._n_unusual = np.zeros(n_columns, int)
        self._lowest = np.full(n_columns, np.nan)
        self._highest = np.full(n_columns, np.nan)
        self.unknown_categories: Mapping[int, Sequence[str]] = {}

    def add(self, cells: FeatureMatrix) -> tuple[Mask, Mask]:
        """Take in some rows, and return which are unusual and which are extreme."""
        self._counts = self._counts.plus(self._summary.count(cells))
        self._lowest = np.fmin(self._lowest, np.fmin.reduce(cells, axis=0))
        self._highest = np.fmax(self._highest, np.fmax.reduce(cells, axis=0))
        is_unusual = self._summary.is_unusual(cells)
        self._n_unusual += is_unusual.sum(axis=0)
        is_extreme = self._summary.possible.excludes(cells)
        return is_unusual.sum(axis=1) > 0, is_extreme.sum(axis=1) > 0

    def warnings(self) -> list[str]:
        """Return a warning for each shifted column. Past a few, the last one lists the rest."""
        counts = self._counts
        if not counts.rows.any():
            return []
        shifted = self._summary.shifted(counts)
        findings = []
        for is_shifted, n_cells, describe in (
            (shifted.far, counts.far, self._describe_far),
            (shifted.rare & ~shifted.far, counts.rare, self._describe_rare),
            (shifted.unknown, counts.unknown, self._describe_unknown),
            (shifted.missing, counts.missing, self._describe_missing),
        ):
            for position in np.flatnonzero(is_shifted).tolist():
                findings.append(_Finding(n_cells[position], position, describe(position)))
        findings.sort(key=lambda finding: -finding.n_cells)
        if len(findings) <= MOST_WARNINGS:
            return [finding.message for finding in findings]

        shown = findings[: MOST_WARNINGS - 1]
        others = dict.fromkeys(finding.position for finding in findings[len(shown) :])
        rest = f"other columns differ from training too: {self._list_columns(others, most=10)}."
        return [*(finding.message for finding in shown), rest]

    def describe_unusual(self) -> str:
        """Return a sentence on the columns that made rows unusual, or "" if none did."""
        commonest_first = np.argsort(-self._n_unusual, kind="stable")
        positions = commonest_first[: np.count_nonzero(self._n_unusual)].tolist()
        if not positions:
            return ""
        return f"Look at {self._list_columns(positions, most=N_NAMES_SHOWN + 1)}."

    def _describe_far(self, position: int) -> str:
        full = self._summary.values.full
        in_training = f"{_span(full.low[position], full.high[position])} in training"
        is_outside = (self._lowest < full.low) | (self._highest > full.high)
        if not is_outside[position]:
            in_training += (
                ", where no value other than 0 was closer to zero than "
                f"{full.smallest[position]:.6g}"
            )
        return (
            f"{self._name(position)} is far outside its training range in "
            f"{self._rows(self._counts.far[position])}: {self._seen(position)} here, compared "
            f"with {in_training}. Check its units."
        )

    def _describe_rare(self, position: int) -> str:
        common = self._summary.values.common
        return (
            f"{self._name(position)} is outside its usual range in "
            f"{self._rows(self._counts.rare[position])}: {self._seen(position)} here, while most "
            f"training values were {_span(common.low[position], common.high[position])}. Check "
            "its units."
        )

    def _describe_unknown(self, position: int) -> str:
        counts = self._counts
        unknown = [abbreviate(text) for text in self.unknown_categories.get(position, ())]
        examples = f" (such as {join_names(unknown)})" if unknown else ""
        if counts.unknown[position] + counts.missing[position] == counts.rows[position]:
            finding = f"has seen none of the categories in {self._name(position)}{examples}"
        else:
            rows = self._rows(counts.unknown[position])
            finding = (
                f"has not seen the categories that {self._name(position)} has in {rows}{examples}"
            )
        columns = self._saved.table_encoding.columns
        known = join_names(columns[position].categories, N_NAMES_SHOWN) if columns else ""
        return f"the model {finding}, so it treats them all alike. It knows {known or 'none'}."

    def _describe_missing(self, position: int) -> str:
        share = self._summary.missing_share[position]
        in_training = "It was never missing in training."
        if share:
            in_training = (
                f"In training, it was missing in at most {math.ceil(100 * share)}% of any "
                "domain's rows."
            )
        rows = self._rows(self._counts.missing[position])
        return f"{self._name(position)} is missing in {rows}. {in_training}"

    def _name(self, position: int) -> str:
        return describe_column(position, self._saved.feature_names)

    def _list_columns(self, positions: Iterable[int], most: int) -> str:
        names = [self._name(position).removeprefix("the column ") for position in positions]
        return join_names(names, most)

    def _rows(self, count: int) -> str:
        n_rows = self._counts.rows[0]
        return "the only row" if n_rows == 1 else f"{count:,} of {n_rows:,} rows"

    def _seen(self, position: int) -> str:
        return _span(self._lowest[position], self._highest[position])


def _span(low: float, high: float) -> str:
    return f"{low:.6g}" if low == high else f"{low:.6g} to {high:.6g}"
