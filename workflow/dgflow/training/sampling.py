"""Which examples go into each batch."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.intp]


class Draw(NamedTuple):
    rows: Rows
    sizes: Sequence[int]
    """Of each domain's block of rows."""
    sources: Rows | None = None
    """Which pool each block is from, unless it is all of them in turn."""


@dataclass(frozen=True)
class Sampler:
    """Draws `sizes[e]` rows of `pools[e]`, uniformly and with replacement."""

    pools: Sequence[Rows]
    sizes: Sequence[int]

    @property
    def has_fixed_sizes(self) -> bool:
        return True

    def draw(self, rng: np.random.Generator) -> Draw:
        return Draw(self.rows(rng), self.sizes)

    def rows(self, rng: np.random.Generator) -> Rows:
        joined, starts, ends = self._bounds
        return joined[rng.integers(starts, ends)]

    @cached_property
    def _bounds(self) -> tuple[Rows, Rows, Rows]:
        lengths = np.array([len(pool) for pool in self.pools])
        ends = lengths.cumsum()
        return (
            np.concatenate(self.pools),
            (ends - lengths).repeat(self.sizes),
            ends.repeat(self.sizes),
        )


@dataclass(frozen=True)
class SubsetSampler(Sampler):
    """Makes each batch as if a new random `len(sizes)` of the pools were all that there are."""

    at_least: int | None = None
    """Given for proportional batches."""

    @property
    def has_fixed_sizes(self) -> bool:
        return not self.at_least

    def draw(self, rng: np.random.Generator) -> Draw:
        sources = np.sort(rng.choice(len(self.pools), len(self.sizes), replace=False))
        pools, sizes = [self.pools[index] for index in sources], self.sizes
        if self.at_least:
            sizes = proportional_sizes(list(map(len, pools)), sum(sizes), self.at_least)
        blocks = [
            pool[rng.integers(len(pool), size=n)] for pool, n in zip(pools, sizes, strict=True)
        ]
        return Draw(np.concatenate(blocks), sizes, sources)


def proportional_sizes(domain_sizes: Sequence[int], total: int, at_least: int) -> list[int]:
    """Shares out `total` by largest remainder, after lifting small domains to `at_least`."""
    sizes, lifted = np.array(domain_sizes), np.zeros(len(domain_sizes), bool)
    while not lifted.all():
        # Whole numbers throughout, so that equal remainders are exactly equal.
        quotas, remainders = np.divmod(
            sizes * (total - at_least * lifted.sum()), sizes[~lifted].sum()
        )
        if np.all(quotas[~lifted] >= at_least):
            quotas[lifted], remainders[lifted] = at_least, -1
            quotas[np.argsort(-remainders, kind="stable")[: total - quotas.sum()]] += 1
            return quotas.tolist()
        lifted |= quotas < at_least
    return [at_least] * len(sizes)
