"""A sample of a column's different values, which shows whether and where they repeat."""

import numpy as np
from numpy.typing import NDArray

MAX_VALUES = 2048
# Multiplying by this odd number shuffles the 32-bit integers, and never makes two of them equal.
HASH_MULTIPLIER = np.uint32(0x9E3779B1)
SEVERAL_DOMAINS = -1


class ValueSample:
    """The `MAX_VALUES` values of a column that have the lowest hashes, with all of their rows.

    A value's hash decides whether it is in the sample. So a sampled value has been counted in
    every row, whatever the order of the rows.
    """

    def __init__(self) -> None:
        self._hashes = np.empty(0, np.uint32)
        self._counts = np.empty(0, np.int64)
        self._domains = np.empty(0, np.int64)

    def add(self, cells: NDArray[np.float32], domains: NDArray[np.int64]) -> None:
        """Add some rows, given their cells and a number from 0 for the domain of each."""
        hashes = cells.view(np.uint32) * HASH_MULTIPLIER
        is_sampled = ~np.isnan(cells)
        if len(self._hashes) == MAX_VALUES:
            is_sampled &= hashes <= self._hashes[-1]
        n_sampled = np.count_nonzero(is_sampled)

        hashes = np.concatenate([self._hashes, hashes[is_sampled]])
        counts = np.concatenate([self._counts, np.ones(n_sampled, np.int64)])
        domains = np.concatenate([self._domains, domains[is_sampled]])
        order = np.argsort(hashes)
        unique_hashes, starts = np.unique(hashes[order], return_index=True)
        lowest = np.minimum.reduceat(domains[order], starts)
        highest = np.maximum.reduceat(domains[order], starts)

        self._hashes = unique_hashes[:MAX_VALUES]
        self._counts = np.add.reduceat(counts[order], starts)[:MAX_VALUES]
        self._domains = np.where(lowest == highest, lowest, SEVERAL_DOMAINS)[:MAX_VALUES]

    @property
    def n_values(self) -> int:
        """Return the number of different values, up to `MAX_VALUES`."""
        return len(self._hashes)

    @property
    def distinct_share(self) -> float:
        """Return the number of values for each row, which is 1 if no value repeats."""
        return self.n_values / max(int(self._counts.sum()), 1)

    @property
    def n_repeated(self) -> int:
        """Return the number of values that are in more than one row."""
        return int(np.count_nonzero(self._counts > 1))

    @property
    def n_in_several_domains(self) -> int:
        """Return the number of values that are in more than one domain."""
        return int(np.count_nonzero(self._domains == SEVERAL_DOMAINS))
