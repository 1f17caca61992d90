"""Compares candidates that were scored on one grid of seeds and domains."""

import math
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from dgflow.evaluation.intervals import Interval
from dgflow.theory.risk_variance import Floats

LEVEL = 0.95
POWER = 0.8
ROUNDING = 1e-12
# With fewer than five seeds Student's interval is so wide that it would excuse any candidate.
MOST_ERRORS = 3


class Difference(NamedTuple):
    """Of two candidates, on these domains. Each seed's mean is one observation."""

    mean: float
    deviation: float
    seeds: int

    @classmethod
    def of(cls, grid: Floats, resolution: float) -> "Difference":
        """`resolution` is what one test example adds to a cell of the (seeds, domains) grid."""
        means = grid.mean(axis=1)
        deviation = means.std(ddof=1) if len(means) > 1 else math.nan
        # Scores are discrete, so a few seeds can agree exactly by chance.
        if deviation < ROUNDING and np.abs(grid).max() > ROUNDING:
            deviation = resolution / math.sqrt(grid.shape[1])
        return cls(float(means.mean()), float(deviation), len(means))

    @property
    def error(self) -> float:
        return self.deviation / math.sqrt(self.seeds)

    @property
    def quantile(self) -> float:
        return float(stdtrit(self.seeds - 1, (1 + LEVEL) / 2))

    @property
    def interval(self) -> Interval:
        half = self.quantile * self.error
        return Interval(self.mean, self.mean - half, self.mean + half)

    @property
    def p_value(self) -> float:
        if self.deviation < ROUNDING:
            return 1.0
        return float(2 * stdtr(self.seeds - 1, -abs(self.mean) / self.error))

    def is_shown_above(self, margin: float) -> bool:
        """One seed has no interval, so there the difference itself decides."""
        doubt = min(self.quantile, MOST_ERRORS) * self.error if self.seeds > 1 else 0
        return self.mean - doubt > margin + ROUNDING


def holm(p_values: Sequence[float]) -> Floats:
    """Holm's adjustment, which holds the chance of any false finding among them."""
    order = np.argsort(p_values)
    stepped = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return np.minimum(stepped, 1)[np.argsort(order)]


def seeds_needed(deviation: float, effect: float, alpha: float) -> float:
    """How many would find `effect` four times in five, if their means have this s.d."""
    if math.isnan(deviation) or not effect:
        return math.nan

    def enough_for(freedom: float) -> float:
        return (stdtrit(freedom, [1 - alpha / 2, POWER]).sum() * deviation / effect) ** 2

    seeds = max(2, math.floor(enough_for(1e9)))
    while seeds < enough_for(seeds - 1):
        seeds += 1
    return seeds


def recommend(scores: Floats, tiers: Sequence[int], margin: float, resolution: float) -> int:
    """The simplest candidate that is not shown to be more than `margin` behind the best.

    `scores` has the shape (candidates, seeds, domains). A lower tier is simpler, and within a tier
    the higher score wins.
    """
    means = scores.mean(axis=(1, 2))
    best = scores[means.argmax()]
    in_turn = np.lexsort((-means.round(12), tiers))
    gaps = ((index, Difference.of(best - scores[index], resolution)) for index in in_turn)
    return int(next(index for index, gap in gaps if not gap.is_shown_above(margin)))


def expected_score(scores: Floats, tiers: Sequence[int], margin: float, resolution: float) -> float:
    """What `recommend` earns: each cell scores the choice made without its seed and domain.

    The only seed, or the only domain, has to stay in.
    """
    _, seeds, domains = scores.shape
    if seeds == domains == 1:
        return math.nan
    earned = []
    for seed, domain in product(range(seeds), range(domains)):
        rest = np.delete(scores, seed, axis=1) if seeds > 1 else scores
        rest = np.delete(rest, domain, axis=2) if domains > 1 else rest
        earned.append(scores[recommend(rest, tiers, margin, resolution), seed, domain])
    # Luck can only have raised the chosen one's own score, so more than that is noise.
    return float(min(np.mean(earned), scores[recommend(scores, tiers, margin, resolution)].mean()))
