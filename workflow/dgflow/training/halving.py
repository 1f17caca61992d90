"""Successive halving: which trials of a search go on, by their validation scores so far."""

import math
from collections.abc import Collection, Mapping
from typing import TypeVar

T = TypeVar("T")

FACTOR = 2
CUTS = (1 / 18, 1 / 6, 1 / 3, 1 / 2)
"""Shares of the steps. The last also catches the trials that were spared before."""
FEWEST_TRIALS = 6
"""A smaller search is not cut."""


def cuts(steps: int, interval: int) -> list[int]:
    """The first checkpoint from each of `CUTS`."""
    found = {math.ceil(share * steps / interval) * interval for share in CUTS}
    return sorted(step for step in found if step < steps - 1)


def survivors(scores: Mapping[T, float], spared: Collection[T]) -> list[T]:
    """The spared, and the better half of the others; the earlier wins a tie."""
    judged = sorted((each for each in scores if each not in spared), key=lambda t: -scores[t])
    best = judged[: math.ceil(len(judged) / FACTOR)]
    return [each for each in scores if each in spared or each in best]


def share_of_steps(steps: int, interval: int) -> float:
    """That a search takes of a full one's, if none is spared."""
    ends = [0, *cuts(steps, interval), steps]
    return sum((end - ends[n]) / FACTOR**n for n, end in enumerate(ends[1:])) / steps
