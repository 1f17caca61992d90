"""Estimates how much a score would change if the same domains gave other test examples.

The examples are dealt into a few dozen blocks, and the score is computed again without each block
in turn. This is the grouped jackknife. Every model is scored with the same blocks, so the changes
of two models can be subtracted to get those of their difference, and averaged over seeds and
domains to get those of their mean.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dgflow.evaluation.intervals import SamplingError
from dgflow.theory.risk_variance import Floats

Integers = NDArray[np.intp]

MOST_BLOCKS = 40

REUSE_FACTOR = 2
"""The factor by which the variance grows when the domains take turns at training and testing.

If two domains resemble each other by chance, that helps each of them when it is tested, so their
errors are correlated. On data with no signal that doubles the variance, and with a signal it does
less. The worst case is assumed.
"""


class Jackknife:
    """The blocks of one dataset's examples.

    Parameters
    ----------
    units : array of shape (examples,)
        Examples with the same number are not independent, as in a group, and share a block.
    domains : array of shape (examples,)
        Each example's domain. Every domain is spread evenly over the blocks.
    is_reused : bool
        Whether examples that one model is tested on are trained on by another.
    """

    def __init__(self, units: Integers, domains: Integers, is_reused: bool) -> None:
        _, first_example, unit_of_example = np.unique(units, return_index=True, return_inverse=True)
        n_units = len(first_example)
        shuffled = np.random.RandomState(0).permutation(n_units)
        dealing_order = np.lexsort((shuffled, domains[first_example]))

        self.n_blocks = min(MOST_BLOCKS, n_units)
        block_of_unit = np.argsort(dealing_order) % self.n_blocks
        self.blocks = block_of_unit[unit_of_example]
        self.is_reused = is_reused
        # Each domain uses up one unit to estimate its own mean.
        n_spare_units = n_units - len(np.unique(domains))
        self.degrees_of_freedom = max(1, min(self.n_blocks - 1, n_spare_units))

    def changes_of_mean(self, values: NDArray[Any], rows: Integers) -> Floats:
        """Return how the mean of some examples' values changes without each block.

        Parameters
        ----------
        values : array of shape (scored examples,)
            For accuracy, these are 1 for a right answer and 0 for a wrong one.
        rows : array of shape (scored examples,)
            The positions of those examples in the dataset.

        Returns
        -------
        array of shape (blocks,)
        """
        blocks = self.blocks[rows]
        excess = np.bincount(blocks, weights=values - values.mean(), minlength=self.n_blocks)
        n_remaining = len(rows) - np.bincount(blocks, minlength=self.n_blocks)
        return -excess / np.maximum(n_remaining, 1)

    def changes(self, score: Callable[[NDArray[np.bool_]], float], rows: Integers) -> Floats:
        """Return how any score of some examples changes without each block.

        `score` takes a mask of the `rows` to keep. Where it is undefined, the change counts as 0.
        """
        blocks = self.blocks[rows]
        whole = score(np.ones(len(rows), bool))
        changes = np.zeros(self.n_blocks)
        for block in np.unique(blocks):
            is_kept = blocks != block
            if is_kept.any():
                changes[block] = score(is_kept) - whole
        return np.nan_to_num(changes)

    def error(self, changes: Floats, allow_for_reuse: bool = True) -> SamplingError:
        """Return the standard error of a score, from its changes without each block."""
        variance = (self.n_blocks - 1) * changes.var()
        if self.is_reused and allow_for_reuse:
            variance *= REUSE_FACTOR
        return SamplingError(math.sqrt(variance), self.degrees_of_freedom)
