"""Successive halving, which stops the weaker half of a search's trials at a few checkpoints."""

import math
from collections.abc import Collection, Mapping
from itertools import pairwise
from typing import TypeVar

T = TypeVar("T")

REDUCTION_FACTOR = 2
"""Each cut divides the number of trials by this."""
CUT_FRACTIONS = (1 / 18, 1 / 6, 1 / 3, 1 / 2)
"""When the cuts happen, as fractions of the steps. The last also judges trials spared earlier."""
MIN_TRIALS_FOR_HALVING = 6
"""A search with fewer trials than this is not cut."""


def cuts(steps: int, interval: int) -> list[int]:
    """Return the steps after which trials are stopped, each rounded up to a checkpoint."""
    checkpoints = {math.ceil(fraction * steps / interval) * interval for fraction in CUT_FRACTIONS}
    return sorted(step for step in checkpoints if step < steps - 1)


def survivors(scores: Mapping[T, float], spared: Collection[T]) -> list[T]:
    """Return the trials that continue after a cut.

    Parameters
    ----------
    scores
        Each trial's validation score so far. Higher is better, and the earlier trial wins a tie.
    spared
        The trials that continue whatever their score.

    Returns
    -------
    list
        The spared trials and the better half of the others, in their original order.
    """
    judged = [trial for trial in scores if trial not in spared]
    ranked = sorted(judged, key=lambda trial: -scores[trial])
    best = ranked[: math.ceil(len(ranked) / REDUCTION_FACTOR)]
    return [trial for trial in scores if trial in spared or trial in best]


def share_of_steps(steps: int, interval: int) -> float:
    """Return the fraction of a full search's steps that halving takes, if no trial is spared."""
    rounds = pairwise([0, *cuts(steps, interval), steps])
    steps_by_round = [
        (end - start) / REDUCTION_FACTOR**cuts_so_far
        for cuts_so_far, (start, end) in enumerate(rounds)
    ]
    return sum(steps_by_round) / steps
