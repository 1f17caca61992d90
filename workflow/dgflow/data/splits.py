"""Seeded splits, samples and folds that are stratified by class and never divide a group.

A *unit* is a set of examples that must stay together: a whole group, or one example that has no
group. The functions here take `labels` and `units` as integer arrays with one entry per example.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dgflow.core.errors import DgflowError

Indices = NDArray[np.intp]

MOST_FORWARD_FOLDS = 5


@dataclass(frozen=True)
class Split:
    """An assignment of whole domains to testing, validation and training.

    If `train` is None, every domain that is not held out is used for training.

    In a `forward` split, `train` is in the order of time and the test domain comes after it. A
    model is then validated only on domains that are later than those it was trained on.
    """

    test: tuple[str, ...]
    validation: tuple[str, ...] = ()
    train: tuple[str, ...] | None = None
    forward: bool = False

    @property
    def is_refit(self) -> bool:
        """Return whether it tests on nothing, because its model is the one to be exported."""
        return not self.test

    @property
    def held_out(self) -> tuple[str, ...]:
        """Return the validation domains, followed by the test domains."""
        return self.validation + self.test

    def involved(self, domains: Iterable[str]) -> tuple[str, ...]:
        """Return those of a dataset's domains that have any role in this split."""
        if not self.train:
            return tuple(domains)
        named = {*self.train, *self.held_out}
        return tuple(name for name in domains if name in named)

    def sources(self, domains: Iterable[str]) -> list[str]:
        """Return the training domains, given all the domains of the dataset."""
        candidates = self.train or domains
        return [name for name in candidates if name not in self.held_out]

    def forward_folds(self, too_small: Collection[str]) -> list["ForwardFold"]:
        """Return the folds that select a model in a forward split, from earliest to latest.

        Each validates on one of the latest training domains, and trains on all those before it.
        The domains in `too_small` are only trained on, and never by themselves.
        """
        assert self.train is not None
        large_enough = [name for name in self.train if name not in too_small]
        validation_domains = large_enough[1:][-MOST_FORWARD_FOLDS:]
        return [
            ForwardFold(train=self.train[: self.train.index(name)], validation=name)
            for name in validation_domains
        ]


class ForwardFold(NamedTuple):
    """A domain to validate on, and the earlier domains to train on."""

    train: tuple[str, ...]
    validation: str


@dataclass(frozen=True)
class Partitioning:
    """The settings that divide the examples within each domain into train and test.

    Attributes
    ----------
    test_fraction : float
        The share of each domain that is its test part.
    stratify : bool
        Whether each class is divided in that proportion.
    train_fraction : dict
        The share of the train part that is used, keyed by domain. The default is all of it.
    train_only : tuple of str
        The domains that are too small to test on. They have no test part, and validate no model.
    """

    test_fraction: float = 0.2
    stratify: bool = True
    train_fraction: dict[str, float] = field(default_factory=dict)
    train_only: tuple[str, ...] = ()


def units_of(groups: NDArray[Any]) -> Indices:
    """Return each example's unit, numbered from 0 without gaps.

    Parameters
    ----------
    groups : ndarray of shape (n_examples,)
        Each example's group name. An example whose name is empty becomes a unit by itself.
    """
    names, units = np.unique(groups, return_inverse=True)
    ungrouped = groups == ""
    units[ungrouped] = len(names) + np.arange(ungrouped.sum())
    # The number of the empty name is now unused, so close that gap.
    _, units = np.unique(units, return_inverse=True)
    return units


def shuffled_ranks(labels: Indices, units: Indices, seed: int) -> NDArray[np.float64]:
    """Return each example's position, between 0 and 1, in a random shuffle of its class.

    The examples whose ranks lie in any one interval are therefore a stratified sample. All the
    examples of a unit get one rank, and the unit counts towards the class of its first example.
    """
    _, first_example, unit_of_example, unit_sizes = np.unique(
        units, return_index=True, return_inverse=True, return_counts=True
    )
    shuffled_units = _random_state(seed).permutation(len(unit_sizes))
    shuffled_labels = labels[first_example][shuffled_units]

    unit_ranks = np.empty(len(unit_sizes))
    for label in np.unique(shuffled_labels):
        members = shuffled_units[shuffled_labels == label]
        sizes = unit_sizes[members]
        midpoints = sizes.cumsum() - sizes / 2
        unit_ranks[members] = midpoints / sizes.sum()
    return unit_ranks[unit_of_example]


def hold_back(labels: Indices, units: Indices, fraction: float, seed: int) -> NDArray[np.bool_]:
    """Return a mask of about `fraction` of each class, to be held out from training.

    Given at least two units, the mask always holds some examples and never all of them.
    """
    held_out = shuffled_ranks(labels, units, seed) > 1 - fraction
    if held_out.any() and not held_out.all():
        return held_out

    # The classes are too small to be divided one by one, so they are treated as a single class.
    ranks = shuffled_ranks(np.zeros_like(labels), units, seed)
    held_out = ranks > 1 - fraction
    held_out[ranks == ranks.max()] = True
    held_out[ranks == ranks.min()] = False
    return held_out


def subsample(labels: Indices, size: int, seed: int) -> Indices:
    """Return the sorted indices of a stratified sample of exactly `size` examples."""
    ranks = shuffled_ranks(labels, np.arange(len(labels)), seed)
    lowest = np.argsort(ranks, kind="stable")[:size]
    return np.sort(lowest)


def sample_of_domains(
    labels: Indices, domains: Sequence[Indices], count: int, size: int, seed: int
) -> Indices:
    """Choose some domains at random, and sample equally many examples from each.

    Parameters
    ----------
    labels : ndarray of shape (n_examples,)
        The classes of all examples.
    domains : sequence of ndarray
        The indices of each domain's examples.
    count : int
        The number of domains to choose. With the same seed, a larger count adds domains to
        those that a smaller count chose.
    size : int
        The total number of examples to sample.
    seed : int
        The seed of both choices.

    Returns
    -------
    ndarray of shape (size,)
        The sorted indices of the sampled examples.
    """
    chosen_domains = _random_state(seed).permutation(len(domains))[:count]
    samples = []
    for position, domain in enumerate(chosen_domains):
        rows = domains[domain]
        share = size // count
        if position < size % count:
            share += 1
        if share > len(rows):
            raise DgflowError(
                f"a domain has only {len(rows):,} examples, which is too few for its share of a "
                f"sample of {size:,}. Lower `example_counts`."
            )
        # `subsample` will not do here, because its small samples never hold a rare class.
        sample = _systematic_sample(labels[rows], share, seed + 1 + position)
        samples.append(rows[sample])
    return np.sort(np.concatenate(samples))


def _systematic_sample(labels: Indices, size: int, seed: int) -> Indices:
    """Sort the examples by class, and take `size` of them at even steps from a random start."""
    rng = _random_state(seed)
    n_examples = len(labels)
    tie_breakers = rng.permutation(n_examples)
    sorted_by_class = np.lexsort((tie_breakers, labels))
    offset = rng.randint(n_examples)
    positions = (np.arange(size) * n_examples + offset) // size
    return sorted_by_class[positions]


def stratified_folds(labels: Indices, units: Indices, count: int, seed: int) -> Indices:
    """Return each example's cross-validation fold, from 0 to `count` - 1.

    The units are dealt out one class after another, each to the fold that is smallest so far.
    """
    _, first_example, unit_of_example, unit_sizes = np.unique(
        units, return_index=True, return_inverse=True, return_counts=True
    )
    ranks = shuffled_ranks(labels, units, seed)
    dealing_order = np.lexsort((ranks[first_example], labels[first_example]))

    unit_folds = np.empty(len(unit_sizes), np.intp)
    fold_sizes = [0] * count
    for unit in dealing_order:
        smallest_fold = fold_sizes.index(min(fold_sizes))
        unit_folds[unit] = smallest_fold
        fold_sizes[smallest_fold] += unit_sizes[unit]
    return unit_folds[unit_of_example]


def _random_state(seed: int) -> np.random.RandomState:
    """Return NumPy's legacy generator, whose numbers are the same in every NumPy release."""
    return np.random.RandomState(seed % 2**32)
