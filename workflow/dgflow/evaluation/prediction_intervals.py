"""Prediction intervals for regression, which are calibrated on domains that a model had not seen.

An interval is the predicted value plus or minus one half-width. That is a quantile of the absolute
errors on left-out domains, as in conformal prediction, except that every domain has equal weight.
The level therefore holds on average over new domains, and not in each one.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from dgflow.core.names import format_count
from dgflow.evaluation.temperature import Floats

INTERVAL_LEVEL = 0.9

ErrorsByDomain = Mapping[str, Floats]
"""The prediction minus the true value, for each example of each left-out domain."""


@dataclass(frozen=True)
class PredictionInterval:
    """The range around a predicted value that should hold the true one, as a model stores it.

    Attributes
    ----------
    half_width : float
        How far it reaches to either side, in the label's units.
    level : float
        The share of a new domain's examples that it is meant to hold.
    domains : list of str
        The left-out domains that it was calibrated on.
    coverage : dict
        For each of those that could be checked, the share of its examples that lay in an interval
        which was calibrated without it.
    """

    half_width: float
    level: float
    domains: list[str]
    coverage: dict[str, float]

    @classmethod
    def calibrate(cls, errors: ErrorsByDomain, forward: bool = False) -> Self:
        """Calibrate an interval on all these domains, and check the method on each in turn.

        With `forward`, the domains are in the order of time, and each check uses only earlier ones.
        """
        coverage = {}
        for position, (domain, own_errors) in enumerate(errors.items()):
            known = list(errors)[:position] if forward else errors
            others = {name: errors[name] for name in known if name != domain}
            if others:
                coverage[domain] = float(np.mean(np.abs(own_errors) <= half_width(others)))
        return cls(half_width(errors), INTERVAL_LEVEL, list(errors), coverage)

    def around(self, values: Floats) -> tuple[Floats, Floats]:
        """Return the low and the high end of the interval for each predicted value."""
        return values - self.half_width, values + self.half_width

    def __str__(self) -> str:
        held_out = format_count(len(self.domains), "held-out domain")
        decimals = max(0, 2 - math.floor(math.log10(self.half_width or 1)))
        sentence = (
            f"Its {self.level:.0%} prediction interval is ±{self.half_width:,.{decimals}f}, "
            f"calibrated on {held_out}."
        )
        if not self.coverage:
            return f"{sentence} Its coverage could not be checked, because no other domain is left."
        shares = list(self.coverage.values())
        if len(shares) == 1:
            return (
                f"{sentence} On the one domain that the calibration did not see, it covered "
                f"{shares[0]:.0%} of the true values."
            )
        return (
            f"{sentence} On {len(shares)} domains that the calibration did not see, it covered "
            f"{np.mean(shares):.0%} of the true values on average, and {min(shares):.0%} at worst."
        )


def half_width(errors: ErrorsByDomain) -> float:
    """Return the absolute error that `INTERVAL_LEVEL` of the examples do not exceed."""
    sizes = np.array([len(values) for values in errors.values()])
    weights = np.repeat(1 / sizes, sizes)
    distances = np.abs(np.concatenate(list(errors.values())))
    # A new example is one more among those that are ranked, which raises the level a little.
    level = min(1, INTERVAL_LEVEL * (1 + 1 / len(distances)))
    return float(np.quantile(distances, level, weights=weights, method="inverted_cdf"))
