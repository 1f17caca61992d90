"""Chooses the examples that go into each batch."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.intp]
"""Indices of examples in a dataset."""


class BatchSample(NamedTuple):
    """The examples that were drawn for one batch.

    Attributes
    ----------
    rows
        The examples, in one block for each domain.
    sizes
        The number of rows in each block.
    sources
        The source domain of each block, or None if the batch has all of them in order.
    """

    rows: Rows
    sizes: Sequence[int]
    sources: Rows | None = None


@dataclass(frozen=True)
class Sampler:
    """Draws a fixed number of rows from every source domain, uniformly and with replacement.

    Parameters
    ----------
    pools
        The training rows of each source domain.
    sizes
        How many rows to draw from each pool.
    """

    pools: Sequence[Rows]
    sizes: Sequence[int]

    @property
    def has_fixed_sizes(self) -> bool:
        """Whether the blocks have the same sizes in every batch, which stacking requires."""
        return True

    def draw(self, rng: np.random.Generator) -> BatchSample:
        """Draw one batch."""
        all_rows, pool_starts, pool_ends = self._joined_pools
        return BatchSample(all_rows[rng.integers(pool_starts, pool_ends)], self.sizes)

    @cached_property
    def _joined_pools(self) -> tuple[Rows, Rows, Rows]:
        """The pools end to end, and where each batch row's pool starts and ends in them."""
        lengths = np.array([len(pool) for pool in self.pools])
        ends = lengths.cumsum()
        starts = ends - lengths
        return np.concatenate(self.pools), starts.repeat(self.sizes), ends.repeat(self.sizes)


@dataclass(frozen=True)
class SubsetSampler(Sampler):
    """Draws each batch from a new random subset of the source domains.

    Parameters
    ----------
    pools
        The training rows of each source domain.
    sizes
        How many rows to draw from each chosen pool. Its length is the size of the subset.
    at_least
        If it is set, `sum(sizes)` rows are shared in proportion to the chosen pools' sizes, and
        each pool gets at least this many.
    """

    at_least: int | None = None

    @property
    def has_fixed_sizes(self) -> bool:
        return not self.at_least

    def draw(self, rng: np.random.Generator) -> BatchSample:
        sources = np.sort(rng.choice(len(self.pools), len(self.sizes), replace=False))
        pools = [self.pools[source] for source in sources]
        sizes = self.sizes
        if self.at_least:
            sizes = proportional_sizes([len(pool) for pool in pools], sum(sizes), self.at_least)
        blocks = []
        for pool, size in zip(pools, sizes, strict=True):
            blocks.append(pool[rng.integers(len(pool), size=size)])
        return BatchSample(np.concatenate(blocks), sizes, sources)


def proportional_sizes(domain_sizes: Sequence[int], total: int, at_least: int) -> list[int]:
    """Share a batch's rows among domains in proportion to their sizes.

    Parameters
    ----------
    domain_sizes
        The number of training examples in each domain.
    total
        The number of rows in the batch.
    at_least
        The minimum for any domain. Small domains are raised to it, and the others share the rest.

    Returns
    -------
    list of int
        Each domain's number of rows, rounded by the largest remainder method.

    Examples
    --------
    >>> proportional_sizes([10, 300, 600], total=11, at_least=2)
    [2, 3, 6]
    """
    sizes = np.array(domain_sizes)
    is_raised = np.zeros(len(sizes), bool)
    while not is_raised.all():
        rows_to_share = total - at_least * is_raised.sum()
        # Integer arithmetic keeps equal remainders exactly equal.
        quotas, remainders = np.divmod(sizes * rows_to_share, sizes[~is_raised].sum())
        if np.all(quotas[~is_raised] >= at_least):
            quotas[is_raised] = at_least
            remainders[is_raised] = -1
            leftover_rows = total - quotas.sum()
            largest_remainder_first = np.argsort(-remainders, kind="stable")
            quotas[largest_remainder_first[:leftover_rows]] += 1
            return quotas.tolist()
        is_raised |= quotas < at_least
    return [at_least] * len(sizes)
