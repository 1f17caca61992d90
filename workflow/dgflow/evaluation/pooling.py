"""A confidence interval for the typical effect across datasets, with one number for each.

Effects on different datasets differ in size by orders of magnitude, so one dataset can decide
their mean. The estimate here is Hodges and Lehmann's, and its interval is the one that belongs to
Wilcoxon's signed-rank test. Demšar (2006) recommends that test for comparing two methods on
several datasets.
"""

import itertools
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from dgflow.evaluation.intervals import Interval


def pooled_interval(effects: ArrayLike, alpha: float) -> Interval:
    """Return the typical effect across datasets, and its confidence interval.

    Each pair of effects is averaged, and each effect is also paired with itself. The estimate is
    the median of those averages, and the interval leaves out the most extreme of them.

    Parameters
    ----------
    effects : array of shape (datasets,)
        One effect for each dataset.
    alpha : float
        One minus the confidence level.

    Returns
    -------
    Interval
        Its ends are NaN if there are fewer datasets than `datasets_needed(alpha)`.

    Examples
    --------
    >>> pooled_interval([1, 2, 3, 4, 5, 60], alpha=0.05)
    Interval(effect=3.5, low=1.0, high=60.0)
    """
    values = np.asarray(effects, dtype=float)
    if values.size == 0:
        return Interval()
    first, second = np.triu_indices(values.size)
    averages = np.sort((values[first] + values[second]) / 2)
    effect = float(np.median(averages))
    rank = _rank_of_the_ends(values.size, alpha)
    if rank == 0:
        return Interval(effect)
    return Interval(effect, float(averages[rank - 1]), float(averages[-rank]))


def datasets_needed(alpha: float) -> int:
    """Return the fewest datasets that give an interval at this level, which is 6 at 0.05."""
    return next(count for count in itertools.count(1) if _rank_of_the_ends(count, alpha) > 0)


@cache
def _rank_of_the_ends(n_datasets: int, alpha: float) -> int:
    """Return the rank of the interval's ends among the averages, or 0 if there is no interval.

    The number of averages below the true effect is distributed as the signed-rank statistic. That
    is a sum to which each rank from 1 to `n_datasets` is added with a probability of one half.
    """
    probabilities = np.ones(1)
    for rank in range(1, n_datasets + 1):
        without_rank = np.pad(probabilities, (0, rank))
        with_rank = np.pad(probabilities, (rank, 0))
        probabilities = (without_rank + with_rank) / 2
    return int(np.sum(np.cumsum(probabilities) <= alpha / 2))
