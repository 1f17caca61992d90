"""The range of each numeric column in training, and the cells that lie outside it.

A range has three ends. Beside the lowest and the highest value, there is the smallest size, which
is the least absolute value other than 0. It reveals units that make values tiny, as when grams
become kilograms in a column that may also be 0.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from dgflow.evaluation.shift.distance import Matrix

Mask = NDArray[np.bool_]

TAIL = 0.01
"""This share of a column's values at each end is rare. So is 0, if it is less common than this."""
CELLS_PER_BLOCK = 2**22


@dataclass(frozen=True)
class Range:
    """The ends of a range, each as an array of shape (columns,)."""

    low: Matrix
    high: Matrix
    smallest: Matrix

    def excludes(self, cells: Matrix) -> Mask:
        """Return which cells lie outside the range. A missing one never does."""
        is_tiny = (cells != 0) & (np.abs(cells) < self.smallest)
        return (cells < self.low) | (cells > self.high) | is_tiny


@dataclass(frozen=True)
class Values:
    """The values that each column took. A column without any has zeros throughout.

    Attributes
    ----------
    full : Range
        The range of all its values.
    common : Range
        The range of its values other than 0, without the rare ones at each end.
    median_size : array of shape (columns,)
        The median absolute value, among those other than 0.
    n_nonzero, n_zero : arrays of shape (columns,)
    """

    full: Range
    common: Range
    median_size: Matrix
    n_nonzero: Matrix
    n_zero: Matrix

    @classmethod
    def of(cls, cells: Matrix) -> Self:
        """Describe an array of shape (rows, columns), in which NaN is a missing value."""
        n_blocks = min(1 + cells.size // CELLS_PER_BLOCK, cells.shape[1])
        blocks = np.array_split(cells, n_blocks, axis=1)
        statistics = np.hstack([_statistics(block) for block in blocks])
        full, common, others = np.split(statistics, 3)
        return cls(Range(*full), Range(*common), *others)

    def is_telling(self, cells: Matrix) -> Mask:
        """Return which cells could show a change of units. A common 0 is the same in any unit."""
        is_zero_common = self.n_zero > TAIL * (self.n_zero + self.n_nonzero)
        return ~np.isnan(cells) & ~((cells == 0) & is_zero_common)

    def is_rare(self, cells: Matrix) -> Mask:
        """Return which cells hold a value that was rare or absent."""
        return self.is_telling(cells) & (self.common.excludes(cells) | (cells == 0))


def _statistics(cells: Matrix) -> Matrix:
    """Return a row for each array of `Values`, in the order of its fields."""
    # Sorting puts NaN last.
    nonzero = np.sort(np.where(cells == 0, np.nan, cells), axis=0)
    sizes = np.sort(np.abs(nonzero), axis=0)
    n_nonzero = np.count_nonzero(~np.isnan(nonzero), axis=0)
    n_zero = np.count_nonzero(cells == 0, axis=0)
    n_rare = (TAIL * n_nonzero).astype(np.intp)
    columns = np.arange(cells.shape[1])

    full = [np.fmin.reduce(cells, axis=0), np.fmax.reduce(cells, axis=0), sizes[0]]
    common = [
        nonzero[n_rare, columns],
        nonzero[n_nonzero - 1 - n_rare, columns],
        sizes[n_rare, columns],
    ]
    median_size = sizes[n_nonzero // 2, columns]
    return np.nan_to_num(np.array([*full, *common, median_size, n_nonzero, n_zero], np.float64))
