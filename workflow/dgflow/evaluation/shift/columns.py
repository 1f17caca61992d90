"""A summary of a table's columns, with thresholds of shift, and the counts of a new batch.

Cells are numbers, with NaN for a missing value. A category is a code, which is negative if the
model does not know it. A column has shifted if too many of its cells are of one of these kinds:

=======  =====================================================================================
far      A number well beyond the whole training range, and beyond where left-out domains went.
rare     A number in the outer 1% of the training values or past them, however slightly.
unknown  A category that the model does not know.
missing  A missing value.
=======  =====================================================================================
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from dgflow.evaluation.cross_validation import Fold
from dgflow.evaluation.shift.distance import Indices, Matrix
from dgflow.evaluation.shift.left_out import (
    FEWEST_IN_A_DOMAIN,
    LeftOutSample,
    is_more_than_chance,
    rows_by_group,
)
from dgflow.evaluation.shift.ranges import TAIL, Mask, Range, Values

FAR_WIDTHS = 0.5
"""A far value lies beyond the training range by at least this share of the range's width."""
FAR_OVERSHOOTS = 2
"""It also lies this many times further out than a left-out domain lay from the other domains."""
EXTREME_FACTOR = 3
"""An extreme value lies this many times further out than a far one must."""
FEWEST_FOR_A_RANGE = 10
FAR_RATE = 0.001
"""The share of a column's cells that may be far by chance."""
MOST_RARE_IN_TRAINING = 4 * TAIL
"""Rare values come from the three ends of a range, and from a rare 0."""
SMALLEST_SHARE = 0.05
"""A column is not reported for fewer than this share of a batch's rows."""
GAP_FACTOR = 2
"""Missing cells are reported only if they are this many times as many as in the longest gap."""
NO_LIMIT = 1e40

MOST_SAMPLED_ROWS = 20_000
FEWEST_SAMPLED_ROWS = 1000
MOST_SAMPLED_CELLS = 2**19


class CellCounts(NamedTuple):
    """How many of a batch's cells are of each kind. Each is an array of shape (columns,)."""

    rows: Indices
    missing: Indices
    unknown: Indices
    far: Indices
    telling: Indices
    rare: Indices
    outside: Indices

    def plus(self, other: "CellCounts") -> "CellCounts":
        """Return the counts of both batches."""
        return CellCounts(*np.add(self, other))


class ShiftedColumns(NamedTuple):
    """Which columns have too many cells of each kind. Each is a mask of shape (columns,)."""

    far: Mask
    rare: Mask
    unknown: Mask
    missing: Mask


@dataclass(frozen=True)
class ColumnSummary:
    """What a model keeps of its training table.

    Attributes
    ----------
    values : Values
    near, possible : Range
        A value outside the first is far, and one outside the second is extreme.
    rare_share, unknown_share, missing_share : arrays of shape (columns,)
        The largest share of such cells in any left-out domain.
    longest_gap : array of shape (columns,)
        The most missing cells in a row, as when a sensor was broken for a while.
    """

    values: Values
    near: Range
    possible: Range
    rare_share: Matrix
    unknown_share: Matrix
    missing_share: Matrix
    longest_gap: Matrix

    @classmethod
    def fit(
        cls,
        cells: Matrix,
        is_number: Mask,
        is_category: Mask,
        domain: Indices,
        sample: LeftOutSample,
        file_order: Indices,
    ) -> Self:
        """Summarise a table, and set the thresholds on left-out domains.

        Parameters
        ----------
        cells : array of shape (rows, columns)
        is_number, is_category : masks of shape (columns,)
            A column that is neither, such as a date, is checked only for missing values.
        domain : array of shape (rows,)
        sample : LeftOutSample
        file_order : array of shape (rows,)
            The rows in the order that they had in their files.
        """
        sampled_cells = cells[sample.rows]
        numbers = np.where(is_number, sampled_cells, np.nan)
        overshoots = []
        rare_shares = [np.full(len(is_number), MOST_RARE_IN_TRAINING)]
        unknown_shares = []
        for fold in sample.folds:
            sources = Values.of(numbers[fold.train])
            overshoots.append(_overshoot(sources, Values.of(numbers[fold.validation])))
            rare_shares.append(_rare_share(sources, numbers[fold.validation]))
            unknown_shares.append(_new_category_share(sampled_cells, is_category, fold))

        is_missing = np.isnan(cells)
        missing_shares = []
        large_domains = [rows for rows in rows_by_group(domain) if len(rows) >= FEWEST_IN_A_DOMAIN]
        for rows in [*large_domains, np.arange(len(cells))]:
            missing_shares.append(is_missing[rows].mean(axis=0))
            unknown_shares.append((cells[rows] < 0).mean(axis=0) * is_category)

        values = Values.of(cells)
        overshoot = Range(*np.max(overshoots, axis=0))
        return cls(
            values=values,
            near=_widened(values, overshoot, is_number, factor=1),
            possible=_widened(values, overshoot, is_number, factor=EXTREME_FACTOR),
            # No share can exceed 1, so a column that is no number is never reported as rare.
            rare_share=np.where(is_number, np.max(rare_shares, axis=0), 1),
            unknown_share=np.where(is_category, np.max(unknown_shares, axis=0), 1),
            missing_share=np.max(missing_shares, axis=0),
            longest_gap=np.array([_longest_run(column) for column in is_missing[file_order].T]),
        )

    def is_unusual(self, cells: Matrix) -> Mask:
        """Return which cells are far, or a new category where no left-out domain had one."""
        return self.near.excludes(cells) | ((cells < 0) & (self.unknown_share == 0))

    def count(self, cells: Matrix) -> CellCounts:
        """Count each kind of cell in some new rows."""
        return CellCounts(
            rows=np.full(cells.shape[1], len(cells)),
            missing=np.isnan(cells).sum(axis=0),
            unknown=(cells < 0).sum(axis=0),
            far=self.near.excludes(cells).sum(axis=0),
            telling=self.values.is_telling(cells).sum(axis=0),
            rare=self.values.is_rare(cells).sum(axis=0),
            outside=self.values.full.excludes(cells).sum(axis=0),
        )

    def shifted(self, counts: CellCounts) -> ShiftedColumns:
        """Return the columns to warn of, given a whole batch's counts."""
        is_long_gap = counts.missing > GAP_FACTOR * self.longest_gap
        return ShiftedColumns(
            far=_has_many_far(counts),
            rare=self._has_many_rare(counts),
            unknown=_exceeds(counts.unknown, counts.rows, self.unknown_share),
            missing=_exceeds(counts.missing, counts.rows, self.missing_share) & is_long_gap,
        )

    def _has_many_rare(self, counts: CellCounts) -> Mask:
        n_columns = len(counts.rows)
        allowed_share = (1 + self.rare_share) / 2
        are_many = counts.rare > np.maximum(
            allowed_share * counts.telling, SMALLEST_SHARE * counts.rows
        )
        is_significant = is_more_than_chance(
            counts.rare, counts.telling, self.rare_share, n_columns
        )
        # A few of the training rows, such as the first of a sorted table, may all be rare.
        n_training_values = self.values.n_nonzero + self.values.n_zero
        are_new = (counts.outside > 0) | (counts.rare > MOST_RARE_IN_TRAINING * n_training_values)
        return are_many & is_significant & are_new


def column_sample_size(n_columns: int) -> int:
    """Return how many rows to set the thresholds on, so that the time is bounded."""
    return min(MOST_SAMPLED_ROWS, max(FEWEST_SAMPLED_ROWS, MOST_SAMPLED_CELLS // n_columns))


def _has_many_far(counts: CellCounts) -> Mask:
    share = counts.far / counts.rows
    is_significant = is_more_than_chance(counts.far, counts.rows, FAR_RATE, len(share))
    return (share > 0.5) | ((share >= SMALLEST_SHARE) & is_significant)


def _exceeds(count: Indices, n_rows: Indices, worst_share: Matrix) -> Mask:
    """Return whether a share is well above that of the worst domain, and not by chance."""
    margin = SMALLEST_SHARE + np.sqrt(worst_share * (1 - worst_share))
    allowed_share = worst_share + np.minimum(margin, (1 - worst_share) / 2)
    is_significant = is_more_than_chance(count, n_rows, worst_share, len(count))
    # One cell says nothing about its column, unless it is all that there is.
    is_several = count >= np.minimum(n_rows, 2)
    return (count > allowed_share * n_rows) & is_significant & is_several


def _longest_run(mask: Mask) -> float:
    """Return the largest number of consecutive entries that are True."""
    ends = np.flatnonzero(~np.pad(mask, 1))
    return float(np.diff(ends).max() - 1)


def _overshoot(sources: Values, left_out: Values) -> Matrix:
    """Return how far a left-out domain went past each end of the sources' range.

    The rows are for the low end, the high end and the smallest size. The last is a logarithm.
    """
    have_values = (sources.n_nonzero > 0) & (left_out.n_nonzero > 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        below_smallest = np.log(sources.full.smallest / left_out.full.smallest)
    below = sources.full.low - left_out.full.low
    above = left_out.full.high - sources.full.high
    return np.where(have_values, [below, above, below_smallest], 0)


def _widened(values: Values, overshoot: Range, is_number: Mask, factor: float) -> Range:
    """Return the training range with a margin, or no limits where too little is known."""
    full = values.full
    has_range = is_number & (values.n_nonzero >= FEWEST_FOR_A_RANGE) & (full.high > full.low)
    least_margin = FAR_WIDTHS * (full.high - full.low)
    low = full.low - factor * np.maximum(least_margin, FAR_OVERSHOOTS * overshoot.low)
    high = full.high + factor * np.maximum(least_margin, FAR_OVERSHOOTS * overshoot.high)

    # Sizes are compared by their ratios. Where values approach 0, the limit is all but 0.
    with np.errstate(divide="ignore", invalid="ignore"):
        least_log_margin = np.log(np.maximum(values.median_size / full.smallest, 2))
    log_margin = np.maximum(least_log_margin, FAR_OVERSHOOTS * overshoot.smallest)
    return Range(
        low=np.where(has_range, low, -NO_LIMIT),
        high=np.where(has_range, high, NO_LIMIT),
        smallest=np.where(has_range, full.smallest / np.exp(log_margin) / factor**2, 0),
    )


def _rare_share(sources: Values, left_out: Matrix) -> Matrix:
    """Return the share of rare values in each column of a left-out domain, if it has enough."""
    n_telling = sources.is_telling(left_out).sum(axis=0)
    share = sources.is_rare(left_out).sum(axis=0) / np.maximum(n_telling, 1)
    return np.where(n_telling >= FEWEST_IN_A_DOMAIN, share, 0)


def _new_category_share(cells: Matrix, is_category: Mask, fold: Fold) -> Matrix:
    """Return the share of a left-out domain's rows whose category the sources would not know."""
    shares = np.zeros(len(is_category))
    for position in np.flatnonzero(is_category):
        codes = cells[fold.validation, position]
        is_known = np.isin(codes, cells[fold.train, position]) & (codes >= 0)
        shares[position] = np.mean(~is_known & ~np.isnan(codes))
    return shares
