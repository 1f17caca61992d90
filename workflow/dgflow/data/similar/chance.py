"""Judge whether rows match because they are copies, or merely by chance.

In a table of a few discrete columns, rows repeat by chance. Such a row also has neighbours that
are almost equal to it, which are its *rivals*. A true copy matches far more closely than any rival
comes, so the distance to the rivals tells how likely the match was to happen by chance.
"""

import numpy as np
from numpy.typing import NDArray

from dgflow.data.similar.candidates import mean_and_deviation, most_varied_columns
from dgflow.data.similar.rounding import Mask, Values
from dgflow.data.similar.row_file import Cells
from dgflow.data.splits import Indices

SKETCH_WIDTH = 32
BITS_PER_CATEGORY = 8

MIN_CHANCE_OF_CATEGORY = 1 / 3
"""A category counts for no more than a column of zeros and ones does, however rare it is."""

NEGLIGIBLE_CHANCE = 1e-20

FALSE_RATE_PER_MATCH = 0.001
MAX_FALSE_RATE = 0.05
"""The accepted false discovery rate grows with the number of matches, up to this limit."""


class Columns:
    """The distribution of each column, from a sample of rows that are not copies of each other."""

    def __init__(self, sample: Cells, is_category: Mask) -> None:
        self.is_category = is_category
        self.values = np.sort(sample.T, axis=1).astype(np.float64)
        gaps = np.diff(self.values, axis=1)
        self.smallest_gaps = gaps.min(axis=1, where=gaps > 0, initial=np.inf)
        self.mean, self.deviation = mean_and_deviation(sample[:, ~is_category])
        self.most_varied = most_varied_columns(sample)
        self.has_missing = np.isnan(sample).any(axis=0)

    def sketch(self, rows: Cells) -> Cells:
        """Return a point for each row, such that similar rows are close.

        A category's hash is spelled out in bits, so that any two are about equally far apart.
        """
        numbers = np.nan_to_num((rows[:, ~self.is_category] - self.mean) / self.deviation)
        hashes = np.nan_to_num(rows[:, self.is_category]).astype(np.int32)
        bits = [(hashes >> place) & 1 for place in range(BITS_PER_CATEGORY)]
        is_missing = np.isnan(rows[:, self.has_missing])
        points = np.hstack([numbers, *bits, 2 * is_missing], dtype=np.float32)
        if points.shape[1] <= SKETCH_WIDTH:
            return points
        directions = np.random.RandomState(0).normal(size=(points.shape[1], SKETCH_WIDTH))
        return points @ directions.astype(np.float32)

    def chance_of_match(self, centres: Cells, steps: Values, rivals: Cells) -> Values:
        """Return how likely a row that is as near as a rival is to match each centre.

        In each column, that is the share of the interval out to the rival in which a value matches.
        The share is taken both by length and by the number of values, and the greater one counts.

        Parameters
        ----------
        centres, steps : ndarray of shape (n_rows, n_features)
            The rows, and the steps that their values may have been rounded to.
        rivals : ndarray of shape (n_rivals, n_rows, n_features)

        Returns
        -------
        ndarray of shape (n_rivals, n_rows)
        """
        chances = np.ones(rivals.shape[:2])
        rows = np.arange(len(centres))
        for number in range(centres.shape[1]):
            chances[:, rows] *= self._chance_in_column(
                number, centres[rows, number], steps[rows, number], rivals[:, rows, number]
            )
            # Further columns can only lower a chance.
            rows = rows[chances[:, rows].max(axis=0) > NEGLIGIBLE_CHANCE]
            if not len(rows):
                break
        return chances

    def _chance_in_column(self, number: int, cells: Cells, steps: Values, rivals: Cells) -> Values:
        """Return one column's factor in `chance_of_match`."""
        column = self.values[number]
        centres = cells.astype(np.float64)
        distances = np.abs(rivals - centres)
        radii = np.maximum(steps, self.smallest_gaps[number]) / 2
        n_matching = _count_others(column, centres, radii)

        # A category has no distance from another, and nor has a number from a missing value.
        shares = np.maximum(n_matching / len(column), MIN_CHANCE_OF_CATEGORY)
        if not self.is_category[number]:
            by_length = 1 / (1 + distances / radii)
            by_count = n_matching / _count_others(column, centres, distances + radii).clip(1)
            shares = np.where(np.isnan(distances), shares, np.maximum(by_length, by_count))
        # Rows often lack the same values, so a missing value is no sign of copying.
        return np.where((distances == 0) | np.isnan(centres), 1, shares)


def are_discoveries(chances: Values, n_tests: int) -> NDArray[np.bool_]:
    """Return which matches are too unlikely to be chance, by the Benjamini-Hochberg procedure.

    So one match in a table needs stronger evidence than a whole copied domain does. Each row
    without a match counts as one of the `n_tests`.
    """
    ascending = np.sort(chances)
    n_matches = np.arange(1, len(chances) + 1)
    rates = np.minimum(FALSE_RATE_PER_MATCH * n_matches, MAX_FALSE_RATE)
    limits = rates * n_matches / n_tests
    return chances <= ascending.max(where=ascending <= limits, initial=-1)


def _count_others(column: Values, centres: Values, radii: Values) -> Indices:
    """Return how many values of a sorted column lie within a radius of each centre, less one."""
    starts = column.searchsorted(centres - radii)
    ends = column.searchsorted(centres + radii, side="right")
    return (ends - starts - 1).clip(0)
