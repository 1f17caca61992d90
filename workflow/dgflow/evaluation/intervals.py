"""Confidence intervals for paired differences, and the verdicts that they support."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import stdtrit

from dgflow.theory.risk_variance import Floats

Over = Literal["seeds", "domains"]

# With two or three seeds, or domains, Satterthwaite's freedom alone can cover as little as 87%.
MOST_FREEDOM = {2: 1, 3: 4}


class Interval(NamedTuple):
    effect: float = math.nan
    low: float = math.nan
    high: float = math.nan


def paired_interval(differences: Floats, over: Over, alpha: float, noise_floor: float) -> Interval:
    """An interval for the mean of a (seeds, domains) grid, over new seeds or new domains too.

    Scores are discrete, so a few can agree exactly by chance. `noise_floor` is the least s.d. that
    one entry is taken to have.
    """
    if not differences.size:
        return Interval()
    effect, (seeds, domains) = float(differences.mean()), differences.shape
    if seeds < 2 or (over == "domains" and domains < 2):
        return Interval(effect)
    if over == "seeds":
        variance, freedom = seed_deviation(differences, noise_floor) ** 2 / seeds, seeds - 1.0
    else:
        variance, freedom = _crossed(differences, noise_floor)
    half = float(stdtrit(freedom, 1 - alpha / 2)) * math.sqrt(variance)
    return Interval(effect, effect - half, effect + half)


def seed_deviation(grid: Floats, noise_floor: float) -> float:
    """Of each seed's mean: a seed's luck is shared by its domains, so they are one observation."""
    return max(float(grid.mean(axis=1).std(ddof=1)), noise_floor / math.sqrt(grid.shape[1]))


def _crossed(grid: Floats, noise_floor: float) -> tuple[float, float]:
    """The mean's variance if seeds and domains are both random, and Satterthwaite's freedom."""
    seeds, domains = grid.shape
    by_seed, by_domain = grid.mean(axis=1, keepdims=True), grid.mean(axis=0)
    freedoms = np.array([domains - 1, seeds - 1, (seeds - 1) * (domains - 1)])
    of_domain = max(seeds * by_domain.var(ddof=1), noise_floor**2)
    of_seed = domains * by_seed.var(ddof=1)
    of_error = np.square(grid - by_seed - by_domain + grid.mean()).sum() / freedoms[2]
    squares = np.array([of_domain, of_seed, -of_error] if of_seed > of_error else [of_domain, 0, 0])
    total = squares.sum()
    freedom = total**2 / (squares**2 / freedoms).sum() if total else 1
    # Where two mean squares nearly cancel it falls towards 0, and the interval would explode.
    fewest = min(grid.shape)
    return total / grid.size, np.clip(freedom, fewest - 1, MOST_FREEDOM.get(fewest, math.inf))


def extreme_interval(
    comparisons: Sequence[Floats],
    extreme: Literal["max", "min"],
    over: Over,
    alpha: float,
    noise_floor: float,
) -> Interval:
    """For the largest or smallest of several effects, with Bonferroni's correction."""
    if not comparisons:
        return Interval()
    each = [
        paired_interval(grid, over, alpha / len(comparisons), noise_floor) for grid in comparisons
    ]
    return Interval(*(np.max if extreme == "max" else np.min)(each, axis=0).tolist())


def verdict(interval: Interval, holds: Literal["above", "below"], threshold: float) -> str:
    """Only an interval wholly on one side of the threshold decides."""
    if interval.low > threshold:
        return "supported" if holds == "above" else "contradicted"
    if interval.high < threshold:
        return "supported" if holds == "below" else "contradicted"
    return "inconclusive"
