"""The range in which a model's score is expected to lie on one new domain."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from dgflow.evaluation.metrics import METRICS, Metric
from dgflow.evaluation.temperature import Floats

RANGE_LEVEL = 0.9
# With fewer domains, not knowing their spread widens the range by a sixth or more.
FEW_DOMAINS = 10
# A range from few domains tells a reader nothing if it spans more than half of the scale from 0 to
# 1 or, for a loss, if its ends differ by more than this factor.
WIDEST_USEFUL_SPAN = 0.5
WIDEST_USEFUL_RATIO = 5


@dataclass(frozen=True)
class Expectation:
    """What to expect of a model on a new domain, as stored in the model's file.

    Attributes
    ----------
    metric : str
    mean : float
        The mean score over the test domains and seeds.
    low, high : float or None
        The range for one new domain, or None if there was only one test domain.
    level : float
        The probability that the range holds the score.
    by_domain : dict
        The mean score on each test domain.
    caveat : str
        A sentence on why the range is wide or missing, if it is.
    """

    metric: str
    mean: float
    low: float | None
    high: float | None
    level: float
    by_domain: dict[str, float]
    caveat: str

    @classmethod
    def from_scores(
        cls, metric: Metric, scores: Floats, domains: Sequence[str], sizes: Sequence[int]
    ) -> Self:
        """Estimate the range from scores on domains that each model had not seen.

        Parameters
        ----------
        metric : Metric
        scores : array of shape (seeds, domains)
        domains : sequence of str
        sizes : sequence of int
            The number of examples in each domain.
        """
        low = None
        high = None
        caveat = ""
        if len(domains) == 1:
            caveat = (
                "One held-out domain cannot show how much domains differ, so there is no range."
            )
        else:
            low, high = _range_of_metric(metric, scores, np.array(sizes))
            if len(domains) < FEW_DOMAINS:
                caveat = (
                    f"The range is wide because it is estimated from only {len(domains)} held-out "
                    "domains."
                )
        by_domain = dict(zip(domains, scores.mean(axis=0).tolist(), strict=True))
        return cls(metric.name, float(scores.mean()), low, high, RANGE_LEVEL, by_domain, caveat)

    @property
    def is_useful(self) -> bool:
        """Whether there is a range, and it is narrow enough to tell a reader something."""
        if self.low is None or self.high is None:
            return False
        metric = METRICS.get(self.metric)
        if metric is None or len(self.by_domain) >= FEW_DOMAINS:
            return True
        return not _is_too_wide(self.low, self.high, metric)

    def __str__(self) -> str:
        if self.low is None or self.high is None:
            return self.caveat
        metric = METRICS.get(self.metric)
        if metric and metric.is_in_label_units:
            metric = replace(metric, scale=abs(self.mean) or 1)
        if metric is None:
            # The model may come from someone who has added a metric of their own.
            scores = f"{self.low:.3g} to {self.high:.3g} {self.metric}"
        elif not self.is_useful:
            observed = format_range(list(self.by_domain.values()), metric)
            return (
                f"{len(self.by_domain)} held-out domains are too few to predict the "
                f"{metric.title} on a new one. On those {len(self.by_domain)} it ranged from "
                f"{observed}."
            )
        else:
            scores = f"{format_range([self.low, self.high], metric)} {metric.title}"
        odds = f"with {self.level:.0%} probability"
        return (f"On a new domain like these, expect {scores}, {odds}. {self.caveat}").strip()


def format_range(scores: Sequence[float], metric: Metric) -> str:
    """Return the lowest and the highest of some scores as text, such as "40.6 to 94.2%"."""
    lowest = metric.format_value(min(scores), with_unit=False)
    return f"{lowest} to {metric.format_value(max(scores))}"


def _is_too_wide(low: float, high: float, metric: Metric) -> bool:
    if metric.is_fraction:
        return high - low > WIDEST_USEFUL_SPAN
    return not metric.greater_is_better and low > 0 and high > WIDEST_USEFUL_RATIO * low


def _range_of_metric(metric: Metric, scores: Floats, sizes: Floats) -> tuple[float, float]:
    """Return the range for one new domain, within the values that the metric can have."""
    if metric.name != "r2":
        return new_domain_range(scores, sizes, metric.is_fraction)
    # The share of the variance that is not explained is positive, as a loss is.
    least_unexplained, most_unexplained = new_domain_range(1 - scores, sizes, is_fraction=False)
    return 1 - most_unexplained, 1 - least_unexplained


def new_domain_range(
    scores: Floats, sizes: Floats, is_fraction: bool = True
) -> tuple[float, float]:
    """Return Student's prediction interval for one model's score on one new domain.

    Fractions are put on the scale of arcsin √score. That keeps the range between 0 and 1, and
    lets it reach further down than up near 1. Other positive scores, such as losses, are put on a
    log scale, which keeps the range positive.

    Parameters
    ----------
    scores : array of shape (seeds, domains)
    sizes : array of shape (domains,)
        The number of examples in each domain.
    is_fraction : bool
    """
    if is_fraction:
        # On this scale, drawing n examples alone gives the variance 1 / 4n.
        angles = np.arcsin(np.sqrt(scores))
        ends = _prediction_interval(angles, least_variance=float(np.mean(1 / (4 * sizes))))
        ends = np.sin(np.clip(ends, 0, math.pi / 2)) ** 2
    elif scores.min() > 0:
        # Examples' losses vary by about their mean, so n of them give the variance 1 / n here.
        least_variance = float(np.mean(1 / sizes))
        ends = np.exp(_prediction_interval(np.log(scores), least_variance))
    else:
        ends = _prediction_interval(scores, least_variance=0)
    return float(ends[0]), float(ends[1])


def _prediction_interval(values: Floats, least_variance: float) -> Floats:
    """Return the two ends of the interval, for values of shape (seeds, domains)."""
    from scipy.special import stdtrit

    n_domains = values.shape[1]
    between_domains = max(values.mean(axis=0).var(ddof=1), least_variance)
    # A domain's mean has lost most of the variance between seeds, but one model has it all.
    between_seeds = values.var(axis=0).mean()
    variance = between_domains * (1 + 1 / n_domains) + between_seeds
    half_width = stdtrit(n_domains - 1, (1 + RANGE_LEVEL) / 2) * math.sqrt(variance)
    return values.mean() + np.array([-half_width, half_width])
