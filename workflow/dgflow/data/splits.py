"""Seeded splits and folds that are stratified by class and never divide a group."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dgflow.core.errors import DgflowError

Indices = NDArray[np.intp]


@dataclass(frozen=True)
class Split:
    """The roles of whole domains. Without `train`, every domain that has no other role trains."""

    test: tuple[str, ...]
    validation: tuple[str, ...] = ()
    train: tuple[str, ...] | None = None

    @property
    def held_out(self) -> tuple[str, ...]:
        return self.validation + self.test

    def involved(self, domains: Iterable[str]) -> tuple[str, ...]:
        """Those that have any role in it."""
        named = {*(self.train or ()), *self.held_out}
        return tuple(name for name in domains if name in named or not self.train)

    def sources(self, domains: Iterable[str]) -> list[str]:
        return [name for name in self.train or domains if name not in self.held_out]


@dataclass(frozen=True)
class Partitioning:
    """How the examples within each domain are divided."""

    test_fraction: float = 0.2
    stratify: bool = True
    train_fraction: dict[str, float] = field(default_factory=dict)


def units_of(groups: NDArray[Any]) -> Indices:
    """Numbers the things that move as one: each group, and each example that has none."""
    names, units = np.unique(groups, return_inverse=True)
    alone = groups == ""
    units[alone] = len(names) + np.arange(alone.sum())
    return np.unique(units, return_inverse=True)[1]


def shuffled_ranks(labels: Indices, units: Indices, seed: int) -> NDArray[np.float64]:
    """Each example's place, from 0 to 1, in a shuffle of its class.

    Any interval of ranks is thus a stratified sample. A unit has one rank, in the class of its
    first example.
    """
    _, first, unit_of, sizes = np.unique(
        units, return_index=True, return_inverse=True, return_counts=True
    )
    # The legacy generator's stream is frozen, so splits outlive NumPy releases.
    order = np.random.RandomState(seed % 2**32).permutation(len(sizes))
    classes = labels[first][order]
    ranks = np.empty(len(sizes))
    for label in np.unique(classes):
        members = order[classes == label]
        ranks[members] = (sizes[members].cumsum() - sizes[members] / 2) / sizes[members].sum()
    return ranks[unit_of]


def hold_back(labels: Indices, units: Indices, fraction: float, seed: int) -> NDArray[np.bool_]:
    """Marks about `fraction` of each class; and, given two units, always some but never all."""
    marked = shuffled_ranks(labels, units, seed) > 1 - fraction
    if marked.any() and not marked.all():
        return marked
    # The classes are too small to be divided one by one.
    ranks = shuffled_ranks(np.zeros_like(labels), units, seed)
    return ((ranks > 1 - fraction) | (ranks == ranks.max())) & (ranks > ranks.min())


def subsample(labels: Indices, size: int, seed: int) -> Indices:
    """The positions of a stratified sample of exactly `size` examples."""
    ranks = shuffled_ranks(labels, np.arange(len(labels)), seed)
    return np.sort(np.argsort(ranks, kind="stable")[:size])


def sample_of_domains(
    labels: Indices, domains: Sequence[Indices], count: int, size: int, seed: int
) -> Indices:
    """`size` rows, shared evenly by `count` random ones of `domains`, each given as its rows.

    Under one seed, a larger count adds domains to those of a smaller one.
    """
    chosen = np.random.RandomState(seed % 2**32).permutation(len(domains))[:count]
    parts = []
    for place, rows in enumerate(domains[index] for index in chosen):
        share = size // count + (place < size % count)
        if share > len(rows):
            raise DgflowError(
                f"a domain has {len(rows):,} examples, too few to give its share of {size:,}. "
                "Lower `example_counts`."
            )
        # With `subsample`, small shares would never hold a rare class.
        parts.append(rows[_systematic_sample(labels[rows], share, seed + 1 + place)])
    return np.sort(np.concatenate(parts))


def _systematic_sample(labels: Indices, size: int, seed: int) -> Indices:
    """Even steps through the examples in order of class, from a random start."""
    rng = np.random.RandomState(seed % 2**32)
    by_class = np.lexsort((rng.permutation(len(labels)), labels))
    return by_class[(np.arange(size) * len(labels) + rng.randint(len(labels))) // size]


def stratified_folds(labels: Indices, units: Indices, count: int, seed: int) -> Indices:
    """Each example's fold. Units go, a class at a time, to the fold that is smallest so far."""
    _, first, unit_of, sizes = np.unique(
        units, return_index=True, return_inverse=True, return_counts=True
    )
    ranks = shuffled_ranks(labels, units, seed)
    folds, filled = np.empty(len(sizes), np.intp), [0] * count
    for unit in np.lexsort((ranks[first], labels[first])):
        smallest = filled.index(min(filled))
        folds[unit] = smallest
        filled[smallest] += sizes[unit]
    return folds[unit_of]
