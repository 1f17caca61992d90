"""The left-out domains on which thresholds of shift are set, and the test of a count."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dgflow.evaluation.cross_validation import Fold
from dgflow.evaluation.shift.distance import Indices

FEWEST_IN_A_DOMAIN = 5
MOST_LEFT_OUT = 50
SIGNIFICANCE = 0.001


class LeftOutSample(NamedTuple):
    """A sample of the training examples, with folds that each leave out one of its domains.

    Attributes
    ----------
    rows : array of int
        The sample's rows in the dataset.
    folds : list of Fold
        Their rows are positions in the sample.
    """

    rows: Indices
    folds: list[Fold]


def left_out_sample(domain: Indices, size: int, time_order: Sequence[int] = ()) -> LeftOutSample:
    """Return a sample in which the domains are as equal in size as they can be, and its folds.

    Parameters
    ----------
    domain : array of shape (examples,)
        Each example's domain. Of very many domains, only the largest are left out.
    size : int
        The most examples in the sample.
    time_order : sequence of int, optional
        With forward splits, the domains from earliest to latest. A domain is then compared only
        with earlier ones, and the latest are left out.
    """
    counts = np.bincount(domain)
    candidates = time_order[:0:-1] or np.argsort(-counts, kind="stable").tolist()
    left_out = [code for code in candidates if counts[code] >= FEWEST_IN_A_DOMAIN][:MOST_LEFT_OUT]
    rows = _balanced_sample(np.where(np.isin(domain, left_out), domain, -1), size)

    folds = []
    for code in left_out:
        is_left_out = domain[rows] == code
        is_source = ~is_left_out
        if time_order:
            is_source = np.isin(domain[rows], time_order[: time_order.index(code)])
        if is_left_out.any() and is_source.sum() >= FEWEST_IN_A_DOMAIN:
            folds.append(Fold(np.flatnonzero(is_source), np.flatnonzero(is_left_out)))
    if not folds:  # No domain is large enough, so half of the examples stand in for one.
        positions = np.arange(len(rows))
        folds = [Fold(positions[::2], positions[1::2])]
    return LeftOutSample(rows, folds)


def is_more_than_chance(count: Any, n_examples: Any, rate: Any, n_tests: int = 1) -> NDArray[Any]:
    """Return whether counts are significantly above their rates, by a one-sided binomial test.

    The level is divided among `n_tests`, so that more columns give no more false alarms.
    """
    from scipy.special import bdtrc

    return np.asarray(bdtrc(count - 1, n_examples, rate) < SIGNIFICANCE / n_tests)


def rows_by_group(group: Indices) -> list[Indices]:
    """Return the rows of each group that has any."""
    order = np.argsort(group, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(group[order])) + 1)


def _balanced_sample(group: Indices, size: int) -> Indices:
    """Return the sorted rows of a random sample that takes from each group in turn."""
    shuffled = np.random.default_rng(0).permutation(len(group))
    by_group = shuffled[np.argsort(group[shuffled], kind="stable")]
    sorted_groups = group[by_group]
    rank_in_group = np.arange(len(group)) - np.searchsorted(sorted_groups, sorted_groups)
    return np.sort(by_group[np.argsort(rank_in_group, kind="stable")[:size]])
