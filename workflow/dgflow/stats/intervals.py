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
    """An interval for the mean of a (seeds, domains) grid, over new seeds or new domains too.

    Over seeds it is Student's interval on each seed's mean. Over domains, the same on each
    domain's mean is added in quadrature, since a seed's luck is shared by all its domains.
    """
    if not differences.size:
        return Interval()
    effect, half = float(differences.mean()), _half_width(differences, alpha, noise_floor)
    if over == "domains":
        half = math.hypot(half, _half_width(differences.T, alpha, noise_floor))
    return Interval(effect, effect - half, effect + half)


def _half_width(grid: Floats, alpha: float, noise_floor: float) -> float:
    """With each row as one observation: the entries of a row are not independent evidence."""
    if len(grid) < 2:
        return math.nan
    # Scores are discrete, so a few rows can agree exactly by chance. `noise_floor` is the least
    # s.d. that one entry is taken to have.
    deviation = max(grid.mean(axis=1).std(ddof=1), noise_floor / math.sqrt(grid.shape[1]))
    return float(stdtrit(len(grid) - 1, 1 - alpha / 2) * deviation / math.sqrt(len(grid)))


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
