"""A matrix in a temporary file, so that a search through a large table needs little memory."""

import tempfile
import weakref
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from dgflow.data.splits import Indices

VALUES_PER_BLOCK = 2**18
VALUES_MAPPED = 2**21

Cells = NDArray[np.float32]


class RowFile:
    """Rows of `width` values each, which can be read in order or by their positions."""

    def __init__(self, width: int) -> None:
        self.width = width
        self.n_rows = 0
        self.rows_per_block = max(1, VALUES_PER_BLOCK // width)
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def append(self, rows: Cells) -> None:
        """Add rows at the end. All must be added before any is read."""
        self._file.write(np.ascontiguousarray(rows, np.float32).data)
        self._file.flush()
        self.n_rows += len(rows)

    def blocks(self) -> Iterator[tuple[slice, Cells]]:
        """Yield all the rows in order, as blocks that each come with their positions."""
        for offset, part in self._parts():
            for start in range(0, len(part), self.rows_per_block):
                block = part[start : start + self.rows_per_block]
                yield slice(offset + start, offset + start + len(block)), block

    def columns(self, numbers: Indices) -> Cells:
        """Return some whole columns, as an array of shape (n_columns, n_rows)."""
        columns = np.empty((len(numbers), self.n_rows), np.float32)
        for rows, block in self.blocks():
            columns[:, rows] = block[:, numbers].T
        return columns

    def take(self, positions: Indices) -> Cells:
        """Return the rows at these positions."""
        rows = np.empty((len(positions), self.width), np.float32)
        for start, part in self._parts():
            wanted = np.flatnonzero((positions >= start) & (positions < start + len(part)))
            rows[wanted] = part[positions[wanted] - start]
        return rows

    def _parts(self) -> Iterator[tuple[int, Cells]]:
        """Map one part of the file after another, and yield each with its first row's position.

        A map of the whole file would count as memory in use once it had been read.
        """
        rows_per_part = max(1, VALUES_MAPPED // self.width)
        for start in range(0, self.n_rows, rows_per_part):
            shape = (min(rows_per_part, self.n_rows - start), self.width)
            offset = start * self.width * np.float32().itemsize
            yield start, np.asarray(np.memmap(self._file, np.float32, "r", offset, shape))
