"""Confidence intervals for paired differences, and the verdicts that they support.

The differences form a grid with one row for each seed and one column for each held-out domain.
An interval *over seeds* says what other seeds and other test examples would give on these same
domains. An interval *over domains* also allows for new domains, so it is never narrower.
"""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import stdtrit

from dgflow.theory.risk_variance import Floats

Over = Literal["seeds", "domains"]

# With only two or three seeds or domains, Satterthwaite's degrees of freedom can make a 95%
# interval cover as little as 87%. These caps are keyed by the smaller of the two counts.
MAX_DEGREES_OF_FREEDOM = {2: 1, 3: 4}


class Interval(NamedTuple):
    """An estimated effect and its confidence interval. A value that is unknown is NaN."""

    effect: float = math.nan
    low: float = math.nan
    high: float = math.nan


class SamplingError(NamedTuple):
    """The standard error of a mean that comes from one source of chance, such as the seeds."""

    standard_error: float
    degrees_of_freedom: float

    def half_width(self, alpha: float) -> float:
        """Return half the width of Student's two-sided interval at this significance level."""
        return float(stdtrit(self.degrees_of_freedom, 1 - alpha / 2)) * self.standard_error


NO_ERROR = SamplingError(0, 1)


def joint_half_width(errors: Sequence[SamplingError], alpha: float) -> float:
    """Return half the width of an interval that covers several independent sources of chance.

    The sources' own half-widths are added in quadrature. Unlike Welch's approximation, this
    (Banerjee's interval) still covers enough when one source has only one degree of freedom.
    """
    return math.hypot(*(error.half_width(alpha) for error in errors))


def paired_interval(
    differences: Floats,
    over: Over,
    alpha: float,
    noise_floor: float,
    example_error: SamplingError = NO_ERROR,
) -> Interval:
    """Return a confidence interval for the mean of a grid of differences.

    Parameters
    ----------
    differences : array of shape (seeds, domains)
        One method's scores minus another's.
    over : {"seeds", "domains"}
        Whether the interval covers only these domains, or new domains as well.
    alpha : float
        One minus the confidence level.
    noise_floor : float
        The smallest standard deviation that one difference is assumed to have. Scores are
        discrete, so a few of them can agree exactly by chance.
    example_error : SamplingError
        How much the mean depends on which examples the domains happen to have.

    Returns
    -------
    Interval
        The mean and its interval. The ends are NaN if there are too few seeds or domains.
    """
    if differences.size == 0:
        return Interval()
    effect = float(differences.mean())
    n_seeds, n_domains = differences.shape
    if n_seeds < 2 or (over == "domains" and n_domains < 2):
        return Interval(effect)

    seed_error = SamplingError(
        standard_error=seed_deviation(differences, noise_floor) / math.sqrt(n_seeds),
        degrees_of_freedom=n_seeds - 1,
    )
    half_width = joint_half_width([seed_error, example_error], alpha)
    if over == "domains":
        # The spread of the domains already includes that of their examples. But a few domains can
        # agree by chance, and new ones cannot be better known than these.
        variance, degrees_of_freedom = _random_effects_variance(differences, noise_floor)
        crossed_error = SamplingError(math.sqrt(variance), degrees_of_freedom)
        half_width = max(half_width, crossed_error.half_width(alpha))
    return Interval(effect, effect - half_width, effect + half_width)


def seed_deviation(grid: Floats, noise_floor: float) -> float:
    """Return the standard deviation of the seeds' means, in a (seeds, domains) grid.

    One seed's results on different domains are correlated, so they count as one observation.
    `noise_floor` is the smallest standard deviation that one entry is assumed to have.
    """
    n_domains = grid.shape[1]
    deviation = float(grid.mean(axis=1).std(ddof=1))
    return max(deviation, noise_floor / math.sqrt(n_domains))


def _random_effects_variance(grid: Floats, noise_floor: float) -> tuple[float, float]:
    """Return the variance of the grid's mean, and Satterthwaite's degrees of freedom for it.

    This is a two-way analysis of variance, with seeds and domains as crossed random effects.
    """
    n_seeds, n_domains = grid.shape
    seed_means = grid.mean(axis=1, keepdims=True)
    domain_means = grid.mean(axis=0)
    residuals = grid - seed_means - domain_means + grid.mean()
    residual_freedom = (n_seeds - 1) * (n_domains - 1)

    domain_mean_square = max(n_seeds * domain_means.var(ddof=1), noise_floor**2)
    seed_mean_square = n_domains * seed_means.var(ddof=1)
    residual_mean_square = np.square(residuals).sum() / residual_freedom
    if seed_mean_square > residual_mean_square:
        terms = np.array([domain_mean_square, seed_mean_square, -residual_mean_square])
    else:
        # The variance between seeds would be estimated as negative, so it is taken to be zero.
        terms = np.array([domain_mean_square, 0, 0])
    total = terms.sum()

    term_freedoms = np.array([n_domains - 1, n_seeds - 1, residual_freedom])
    satterthwaite = total**2 / (terms**2 / term_freedoms).sum() if total else 1
    # Where two terms nearly cancel, the formula falls towards 0 and the interval would explode.
    smaller_count = min(n_seeds, n_domains)
    min_freedom = smaller_count - 1
    max_freedom = MAX_DEGREES_OF_FREEDOM.get(smaller_count, math.inf)
    return total / grid.size, np.clip(satterthwaite, min_freedom, max_freedom)


def extreme_interval(
    comparisons: Sequence[Floats],
    extreme: Literal["max", "min"],
    over: Over,
    alpha: float,
    noise_floor: float,
    example_errors: Sequence[SamplingError] = (),
) -> Interval:
    """Return an interval for the largest or the smallest of several effects.

    Parameters
    ----------
    comparisons : sequence of arrays of shape (seeds, domains)
        One grid of differences for each effect.
    extreme : {"max", "min"}
        Which of the effects to estimate.
    over, alpha, noise_floor
        See `paired_interval`. Bonferroni's correction divides `alpha` among the comparisons.
    example_errors : sequence of SamplingError, optional
        The `example_error` of each comparison.

    Returns
    -------
    Interval
        The extreme effect and its interval, or NaN throughout if there is no comparison.
    """
    if not comparisons:
        return Interval()
    corrected_alpha = alpha / len(comparisons)
    errors = example_errors or [NO_ERROR] * len(comparisons)
    intervals = [
        paired_interval(grid, over, corrected_alpha, noise_floor, error)
        for grid, error in zip(comparisons, errors, strict=True)
    ]
    return extreme_of(intervals, extreme)


def extreme_of(intervals: Sequence[Interval], extreme: Literal["max", "min"]) -> Interval:
    """Return an interval for the largest or smallest effect, from intervals that hold together."""
    extremes = np.max(intervals, axis=0) if extreme == "max" else np.min(intervals, axis=0)
    return Interval(*extremes.tolist())


def verdict(interval: Interval, holds: Literal["above", "below"], threshold: float) -> str:
    """Judge the claim that an effect lies above, or below, a threshold.

    Parameters
    ----------
    interval : Interval
        The effect's confidence interval.
    holds : {"above", "below"}
        The side of the threshold on which the claim is true.
    threshold : float
        The value that the effect is compared with.

    Returns
    -------
    str
        "supported" or "contradicted" if the whole interval lies on one side of the threshold, and
        otherwise "inconclusive".
    """
    if interval.low > threshold:
        return "supported" if holds == "above" else "contradicted"
    if interval.high < threshold:
        return "supported" if holds == "below" else "contradicted"
    return "inconclusive"


def format_interval(low: float, high: float, decimals: int, threshold: float = 0) -> str:
    """Return an interval as text, in which each end shows its side of the threshold.

    An end that would be rounded to the threshold gets as many more decimal places as it needs.

    Examples
    --------
    >>> format_interval(-1.26, -0.03, decimals=1)
    '-1.3 to -0.03'
    """

    def format_end(end: float) -> str:
        places = decimals
        is_at_threshold = math.isclose(end, threshold, abs_tol=1e-9)
        while not is_at_threshold and round(end, places) == round(threshold, places):
            places += 1
        return f"{end:+z.{places}f}"

    return f"{format_end(low)} to {format_end(high)}"
