"""Compare each matched row with its rivals, which are the most similar rows outside its set."""

import numpy as np
from numpy.typing import NDArray

from dgflow.data.similar.chance import Columns
from dgflow.data.similar.neighbours import blocks
from dgflow.data.similar.rounding import Values, rounding_steps
from dgflow.data.similar.row_file import Cells, RowFile
from dgflow.data.splits import Indices

SAMPLE_SIZE = 4096
N_RIVALS = 4
DISTANCES_PER_BLOCK = 2**19

# The pool is as large as a number of comparisons allows, within these bounds.
MIN_POOL_SIZE = 1024
MAX_POOL_SIZE = 2**15
QUICK_COMPARISONS = 2**27
THOROUGH_COMPARISONS = 2**30

# A chance between these bounds is in doubt, and is worked out again with a larger pool.
MIN_DOUBTFUL_CHANCE = 1e-9
MAX_DOUBTFUL_CHANCE = 0.3


class Rivals:
    """This compares rows with a random pool of others, which is the whole table if that is small.

    Parameters
    ----------
    file : RowFile
    positions : ndarray of shape (n_rows,)
        Where the table's different rows are in the file, in a random order. A row is known by its
        index into this array.
    set_of_row : ndarray of shape (n_rows,)
        A number that rows share if they match.
    types : ndarray of shape (n_features,)
        The type of each column.
    """

    def __init__(
        self, file: RowFile, positions: Indices, set_of_row: Indices, types: NDArray[np.str_]
    ) -> None:
        self._file = file
        self._positions = positions
        self._set_of_row = set_of_row
        self._is_number = types == "number"
        self._is_inexact = (np.bincount(set_of_row) > 1)[set_of_row]

        _, first_of_each_set = np.unique(set_of_row[:MAX_POOL_SIZE], return_index=True)
        sample = file.take(positions[np.sort(first_of_each_set)[:SAMPLE_SIZE]])
        self._columns = Columns(sample, is_category=types == "category")

        (most_varied,) = file.columns(self._columns.most_varied[:1])
        self._order = np.argsort(most_varied[positions], kind="stable")
        self._ranks = np.empty_like(self._order)
        self._ranks[self._order] = np.arange(len(positions))

    def chances(self, rows: Indices) -> Values:
        """Return how likely each of these rows was to have its match by chance."""
        quick_size = self._pool_size(QUICK_COMPARISONS, len(rows))
        chances = self._chances_with_pool(rows, quick_size)
        doubtful = np.flatnonzero((chances > MIN_DOUBTFUL_CHANCE) & (chances < MAX_DOUBTFUL_CHANCE))
        if len(doubtful):
            thorough_size = self._pool_size(THOROUGH_COMPARISONS, len(doubtful))
            if thorough_size > quick_size:
                chances[doubtful] = self._chances_with_pool(rows[doubtful], thorough_size)
        return chances

    def _pool_size(self, n_comparisons: int, n_rows: int) -> int:
        """Return the size of pool that this many rows can each be compared with."""
        affordable = max(n_comparisons // n_rows, MIN_POOL_SIZE)
        return min(affordable, MAX_POOL_SIZE, len(self._positions))

    def _chances_with_pool(self, rows: Indices, pool_size: int) -> Values:
        """Return each row's chance, as judged by its most threatening rival."""
        pool_blocks = blocks(self._positions[:pool_size], self._file.rows_per_block)
        pool = np.vstack([self._columns.sketch(self._file.take(block)) for block in pool_blocks])

        row_chances = []
        for block in blocks(rows, self._file.rows_per_block):
            centres = self._file.take(self._positions[block])
            steps = np.zeros(centres.shape)
            rounded = np.ix_(self._is_inexact[block], self._is_number)
            steps[rounded] = rounding_steps(np.nan_to_num(centres[rounded].astype(np.float64)))

            rivals = self._nearest(block, centres, pool)
            if pool_size < len(self._positions):
                rivals = np.vstack([rivals, self._adjacent(block)])
            cells = self._file.take(self._positions[rivals.ravel()]).reshape(*rivals.shape, -1)
            chances = self._columns.chance_of_match(centres, steps, cells)
            # A table that is ten times as large as the pool has ten times as many rows this near.
            chances[:N_RIVALS] *= len(self._positions) / pool_size

            highest = chances.max(axis=0, where=rivals >= 0, initial=0)
            # If there is no rival at all, nothing shows that the match is special.
            row_chances.append(np.where(rivals[0] >= 0, highest, 1))
        return np.concatenate(row_chances)

    def _nearest(self, rows: Indices, cells: Cells, pool: Cells) -> Indices:
        """Return the nearest rivals in the pool, in the shape (N_RIVALS, n_rows). -1 is none."""
        points = self._columns.sketch(cells)
        pool_sets = self._set_of_row[: len(pool)]
        half_squares = (pool**2).sum(axis=1) / 2
        rivals = np.empty((N_RIVALS, len(rows)), np.intp)
        for block in blocks(np.arange(len(rows)), DISTANCES_PER_BLOCK // len(pool)):
            closeness = points[block] @ pool.T
            closeness -= half_squares
            closeness[self._set_of_row[rows[block], None] == pool_sets] = -np.inf
            for rank in range(N_RIVALS):
                nearest = closeness.argmax(axis=1)
                entries = np.arange(len(block)), nearest
                rivals[rank, block] = np.where(closeness[entries] > -np.inf, nearest, -1)
                closeness[entries] = -np.inf
        return rivals

    def _adjacent(self, rows: Indices) -> Indices:
        """Return the rivals on either side in the most varied column, in the shape (2, n_rows).

        Rows may come in small families, as when most columns describe a site. A pool that is only
        a part of the table misses a row's family, but this order puts it together.
        """
        neighbours = self._order.take(self._ranks[rows] + np.array([[-1], [1]]), mode="clip")
        return np.where(self._set_of_row[neighbours] == self._set_of_row[rows], -1, neighbours)
