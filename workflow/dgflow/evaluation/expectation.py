"""The range of a metric to expect on one new domain."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dgflow.evaluation.metrics import in_words
from dgflow.theory.risk_variance import Floats

RANGE_LEVEL = 0.9
# With fewer, not knowing the domains' spread widens the range by a sixth or more.
FEW_DOMAINS = 10


@dataclass(frozen=True)
class Expectation:
    """Scores are fractions. With one test domain there is no range."""

    metric: str
    mean: float
    low: float | None
    high: float | None
    level: float
    by_domain: dict[str, float]
    caveat: str

    @classmethod
    def of(
        cls, metric: str, grid: Floats, domains: Sequence[str], sizes: Sequence[int]
    ) -> "Expectation":
        """From a (seeds, domains) grid of scores, each by a model that did not see its domain."""
        count = len(domains)
        low, high = new_domain_range(grid, np.array(sizes)) if count > 1 else (None, None)
        caveat = f"It is wide because {count} test domains say little of how much domains differ."
        if count == 1:
            caveat = "One test domain cannot show how much domains differ, so there is no range."
        by_domain = dict(zip(domains, grid.mean(axis=0).tolist(), strict=True))
        caveat *= count < FEW_DOMAINS
        return cls(metric, float(grid.mean()), low, high, RANGE_LEVEL, by_domain, caveat)

    def __str__(self) -> str:
        if self.low is None or self.high is None:
            return self.caveat
        ends = f"{100 * self.low:.1f} to {100 * self.high:.1f}%"
        said = f"On one new domain like these, expect {ends} {in_words(self.metric)}"
        return f"{said}, {100 * self.level:.0f} times in 100. {self.caveat}".strip()


def new_domain_range(grid: Floats, sizes: Floats) -> tuple[float, float]:
    """Student's prediction interval for one seed's score, on the scale of arcsin √score.

    That scale keeps the range within 0 and 1, and lets it reach further down than up near 1.
    """
    from scipy.special import stdtrit

    angles, domains = np.arcsin(np.sqrt(grid)), grid.shape[1]
    # On this scale, drawing n examples alone gives the variance 1/4n.
    between = max(angles.mean(axis=0).var(ddof=1), np.mean(1 / (4 * sizes)))
    # A domain's mean has lost most of the seeds' variance, and the one model has it all.
    variance = between * (1 + 1 / domains) + angles.var(axis=0).mean()
    half = stdtrit(domains - 1, (1 + RANGE_LEVEL) / 2) * math.sqrt(variance)
    low, high = np.sin(np.clip(angles.mean() + np.array([-half, half]), 0, math.pi / 2)) ** 2
    return float(low), float(high)
