"""Compares candidates that were scored on the same seeds and domains, and recommends one.

Higher scores are better throughout this module.
"""

import math
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import stdtrit

from dgflow.evaluation.intervals import NO_ERROR, Interval, SamplingError, joint_half_width
from dgflow.theory.risk_variance import Floats

CONFIDENCE_LEVEL = 0.95
POWER = 0.8
# Scores that differ by less than this differ only by floating-point rounding.
TOLERANCE = 1e-12
TOLERANCE_DECIMALS = 12
# With fewer than five seeds, Student's interval is so wide that no candidate could ever be shown
# to be worse than another. A recommendation therefore allows at most this many standard errors.
MAX_STANDARD_ERRORS = 3
# With this many degrees of freedom, Student's distribution is the normal one.
NORMAL_DEGREES_OF_FREEDOM = 1e9
SMALLEST_P_VALUE = 1e-15


class Difference(NamedTuple):
    """The paired difference between two candidates' scores, on a fixed set of domains.

    Each seed's mean over the domains counts as one observation. The seeds share their test
    examples, so the chance that lies in those is a second source of error.

    Parameters
    ----------
    mean, deviation : float
        The mean and the standard deviation of the observations. One seed has a deviation of NaN.
    seeds : int
        The number of observations.
    example_error : SamplingError
        How much the mean depends on which examples the domains happen to have.
    """

    mean: float
    deviation: float
    seeds: int
    example_error: SamplingError

    @classmethod
    def of(
        cls, grid: Floats, resolution: float, example_error: SamplingError = NO_ERROR
    ) -> "Difference":
        """Summarise a grid of differences.

        Parameters
        ----------
        grid : array of shape (seeds, domains)
            One candidate's scores minus the other's.
        resolution : float
            How much one test example can change an entry of the grid.
        example_error : SamplingError, optional

        Returns
        -------
        Difference
        """
        n_seeds, n_domains = grid.shape
        seed_means = grid.mean(axis=1)
        deviation = seed_means.std(ddof=1) if n_seeds > 1 else math.nan
        # Scores are discrete, so a few seeds can agree exactly by chance. That does not make the
        # difference certain.
        if deviation < TOLERANCE and np.abs(grid).max() > TOLERANCE:
            deviation = resolution / math.sqrt(n_domains)
        return cls(float(seed_means.mean()), float(deviation), n_seeds, example_error)

    @property
    def seed_error(self) -> SamplingError:
        """How much the mean depends on the seeds."""
        return SamplingError(self.deviation / math.sqrt(self.seeds), self.seeds - 1)

    @property
    def interval(self) -> Interval:
        """The interval over seeds and test examples, at the confidence level `CONFIDENCE_LEVEL`."""
        half_width = joint_half_width([self.seed_error, self.example_error], 1 - CONFIDENCE_LEVEL)
        return Interval(self.mean, self.mean - half_width, self.mean + half_width)

    @property
    def p_value(self) -> float:
        """The p-value of the two-sided test that the true difference is zero."""
        if self.seeds == 1:
            return math.nan
        return p_value(self.mean, [self.seed_error, self.example_error])

    def is_clearly_above(self, margin: float) -> bool:
        """Return whether the difference exceeds the margin by more than the seeds can explain.

        One seed gives no estimate of that, so there the mean alone decides.
        """
        uncertainty = 0.0
        if self.seeds > 1:
            error = self.seed_error
            half_width = error.half_width(1 - CONFIDENCE_LEVEL)
            uncertainty = min(half_width, MAX_STANDARD_ERRORS * error.standard_error)
        return self.mean - uncertainty > margin + TOLERANCE


def p_value(effect: float, errors: Sequence[SamplingError]) -> float:
    """Return the significance level at which an effect's two-sided interval just reaches zero."""
    if abs(effect) < TOLERANCE:
        return 1.0

    def overshoot(log_alpha: float) -> float:
        return joint_half_width(errors, math.exp(log_alpha)) - abs(effect)

    lowest = math.log(SMALLEST_P_VALUE)
    if overshoot(lowest) <= 0:
        return SMALLEST_P_VALUE
    return math.exp(brentq(overshoot, lowest, 0))


def holm(p_values: Sequence[float]) -> Floats:
    """Adjust p-values by Holm's method, which limits the chance of any false positive.

    Parameters
    ----------
    p_values : sequence of float
        The p-values of a family of tests.

    Returns
    -------
    array of float
        The adjusted p-values, in the same order.
    """
    order = np.argsort(p_values)
    ascending = np.take(p_values, order)
    tests_remaining = np.arange(len(order), 0, -1)
    adjusted = np.maximum.accumulate(ascending * tests_remaining)
    original_order = np.argsort(order)
    return np.minimum(adjusted, 1)[original_order]


def seeds_needed(
    deviation: float, effect: float, alpha: float, example_error: SamplingError = NO_ERROR
) -> float:
    """Return how many seeds a two-sided t-test needs to detect an effect with 80% power.

    Parameters
    ----------
    deviation : float
        The standard deviation of the seeds' mean differences.
    effect : float
        The size of the difference to detect.
    alpha : float
        The test's significance level.
    example_error : SamplingError, optional
        The error that comes from the test examples, which more seeds do not reduce.

    Returns
    -------
    float
        A whole number of at least 2, or NaN if the deviation is unknown or the effect is zero. It
        is infinite if the test examples are too few for any number of seeds.
    """
    if math.isnan(deviation) or effect == 0:
        return math.nan

    def standard_errors_needed(degrees_of_freedom: float) -> float:
        return stdtrit(degrees_of_freedom, 1 - alpha / 2) + stdtrit(degrees_of_freedom, POWER)

    hidden_by_examples = example_error.standard_error * standard_errors_needed(
        example_error.degrees_of_freedom
    )
    if hidden_by_examples >= effect:
        return math.inf
    remaining_effect = math.sqrt(effect**2 - hidden_by_examples**2)

    def sample_size(degrees_of_freedom: float) -> float:
        return (standard_errors_needed(degrees_of_freedom) * deviation / remaining_effect) ** 2

    # The degrees of freedom depend on the answer, so count up from the normal approximation.
    n_seeds = max(2, math.floor(sample_size(NORMAL_DEGREES_OF_FREEDOM)))
    while n_seeds < sample_size(n_seeds - 1):
        n_seeds += 1
    return n_seeds


def recommend(scores: Floats, tiers: Sequence[int], margin: float, resolution: float) -> int:
    """Choose the simplest candidate that is not clearly more than `margin` behind the best.

    Parameters
    ----------
    scores : array of shape (candidates, seeds, domains)
        The test scores.
    tiers : sequence of int
        Each candidate's complexity, where lower is simpler. Within a tier, the higher mean wins.
    margin : float
        The loss of score that is acceptable in return for a simpler candidate.
    resolution : float
        How much one test example can change a score.

    Returns
    -------
    int
        The index of the recommended candidate.
    """
    means = scores.mean(axis=(1, 2))
    best = int(means.argmax())
    # lexsort sorts by its last key first.
    simplest_first = np.lexsort((-means.round(TOLERANCE_DECIMALS), tiers))
    for candidate in simplest_first:
        shortfall = Difference.of(scores[best] - scores[candidate], resolution)
        if not shortfall.is_clearly_above(margin):
            return int(candidate)
    return best


def expected_score(scores: Floats, tiers: Sequence[int], margin: float, resolution: float) -> float:
    """Estimate the recommended candidate's score without the optimism of having chosen it.

    This cross-validates `recommend`. For each seed and domain, a candidate is chosen from the
    other seeds and domains, and is scored on the pair that was left out. If there is only one seed,
    or only one domain, it is not left out.

    Parameters
    ----------
    scores, tiers, margin, resolution
        See `recommend`.

    Returns
    -------
    float
        The estimate, or NaN if there is only one seed and one domain.
    """
    _, n_seeds, n_domains = scores.shape
    if n_seeds == 1 and n_domains == 1:
        return math.nan

    left_out_scores = []
    for seed, domain in product(range(n_seeds), range(n_domains)):
        other_scores = scores
        if n_seeds > 1:
            other_scores = np.delete(other_scores, seed, axis=1)
        if n_domains > 1:
            other_scores = np.delete(other_scores, domain, axis=2)
        choice = recommend(other_scores, tiers, margin, resolution)
        left_out_scores.append(scores[choice, seed, domain])

    # Selection can only have inflated the recommended candidate's observed score, so an estimate
    # above that score is noise. So is one below its score on every one of several domains.
    recommended = recommend(scores, tiers, margin, resolution)
    by_domain = scores[recommended].mean(axis=0)
    lowest = by_domain.min() if n_domains > 1 else -math.inf
    return float(np.clip(np.mean(left_out_scores), lowest, by_domain.mean()))


def expected_later_score(
    scores: Floats, tiers: Sequence[int], margin: float, resolution: float
) -> float:
    """Estimate the same as `expected_score`, for domains that are in the order of time.

    For each domain after the first, a candidate is chosen from the earlier domains alone. The
    recommended candidate's mean lead over those choices is hindsight, and is taken off its score.

    Parameters
    ----------
    scores, tiers, margin, resolution
        See `recommend`.

    Returns
    -------
    float
        The estimate, or NaN if there is only one seed and one domain.
    """
    n_domains = scores.shape[2]
    if n_domains == 1:
        return expected_score(scores, tiers, margin, resolution)

    by_domain = scores.mean(axis=1)
    recommended = by_domain[recommend(scores, tiers, margin, resolution)]
    leads = []
    for domain in range(1, n_domains):
        choice = recommend(scores[:, :, :domain], tiers, margin, resolution)
        leads.append(recommended[domain] - by_domain[choice, domain])
    mean = recommended.mean()
    return float(np.clip(mean - np.mean(leads), recommended.min(), mean))
