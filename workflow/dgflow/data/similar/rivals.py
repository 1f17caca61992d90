"""Find the rivals of a row, which are the most similar rows that it does not match."""

import numpy as np

from dgflow.data.similar.chance import Columns
from dgflow.data.similar.neighbours import blocks
from dgflow.data.similar.row_file import Cells, RowFile
from dgflow.data.splits import Indices

N_RIVALS = 4
DISTANCES_PER_BLOCK = 2**19

# The pool is as large as this number of comparisons allows, within these bounds.
COMPARISONS = 2**27
MIN_POOL_SIZE = 1024
MAX_POOL_SIZE = 2**15


class RivalFinder:
    """This compares rows with a random pool of others, which is the whole table if that is small.

    Parameters
    ----------
    file : RowFile
    positions : ndarray of shape (n_rows,)
        Where the table's different rows are in the file, in a random order. A row is known by its
        index into this array.
    set_of_row : ndarray of shape (n_rows,)
        A number that rows share if they match.
    columns : Columns
    n_searches : int
        The number of rows whose rivals will be asked for.

    Attributes
    ----------
    pool_share : float
        The share of the table that is in the pool.
    """

    def __init__(
        self,
        file: RowFile,
        positions: Indices,
        set_of_row: Indices,
        columns: Columns,
        n_searches: int,
    ) -> None:
        self._set_of_row = set_of_row
        self._columns = columns
        pool = positions[: np.clip(COMPARISONS // n_searches, MIN_POOL_SIZE, MAX_POOL_SIZE)]
        self.pool_share = len(pool) / len(positions)
        self._pool = np.vstack(
            [columns.sketch(file.take(block)) for block in blocks(pool, file.rows_per_block)]
        )
        (most_varied,) = file.columns(columns.most_varied[:1])
        self._order = np.argsort(most_varied[positions], kind="stable")
        self._ranks = np.empty_like(self._order)
        self._ranks[self._order] = np.arange(len(positions))

    def nearest(self, rows: Indices, cells: Cells) -> Indices:
        """Return the nearest rivals in the pool, in the shape (N_RIVALS, n_rows). -1 is none."""
        points = self._columns.sketch(cells)
        pool_sets = self._set_of_row[: len(self._pool)]
        half_squares = (self._pool**2).sum(axis=1) / 2
        rivals = np.empty((N_RIVALS, len(rows)), np.intp)
        for block in blocks(np.arange(len(rows)), DISTANCES_PER_BLOCK // len(self._pool)):
            closeness = points[block] @ self._pool.T
            closeness -= half_squares
            closeness[self._set_of_row[rows[block], None] == pool_sets] = -np.inf
            for rank in range(N_RIVALS):
                nearest = closeness.argmax(axis=1)
                entries = np.arange(len(block)), nearest
                rivals[rank, block] = np.where(closeness[entries] > -np.inf, nearest, -1)
                closeness[entries] = -np.inf
        return rivals

    def adjacent(self, rows: Indices) -> Indices:
        """Return the rivals on either side in the most varied column, in the shape (2, n_rows).

        Rows may come in small families, as when most columns describe a site. A pool that is only
        a part of the table misses a row's family, but this order puts it together.
        """
        neighbours = self._order.take(self._ranks[rows] + np.array([[-1], [1]]), mode="clip")
        return np.where(self._set_of_row[neighbours] == self._set_of_row[rows], -1, neighbours)
