"""Confidence intervals for paired differences, and the verdicts that they support."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import stdtrit

from dgflow.theory.risk_variance import Floats

Over = Literal["seeds", "domains"]


class Interval(NamedTuple):
    effect: float = math.nan
    low: float = math.nan
    high: float = math.nan


def paired_interval(differences: Floats, over: Over, alpha: float, noise_floor: float) -> Interval:
    """Student's interval for the mean of a (seeds, domains) grid, with seeds or domains as units.

    The other axis is averaged first, since its entries are not independent evidence. Scores are
    discrete, so a few units can agree exactly by chance: `noise_floor` is the least s.d. that
    one difference is taken to have.
    """
    grid = differences if over == "seeds" else differences.T
    units = grid.mean(axis=1)
    if len(units) < 2 or not grid.size:
        return Interval(float(units.mean()) if grid.size else math.nan)
    deviation = max(units.std(ddof=1), noise_floor / math.sqrt(grid.shape[1]))
    half = stdtrit(len(units) - 1, 1 - alpha / 2) * deviation / math.sqrt(len(units))
    return Interval(float(units.mean()), float(units.mean() - half), float(units.mean() + half))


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
