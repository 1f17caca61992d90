"""Theorem 1 and Corollary 1 of the complexity paper.

Both need a 1-Lipschitz loss with values in [0, 1], and hold with probability at least 1 − 2 delta.
"""

import math
from typing import NamedTuple


class BoundTerms(NamedTuple):
    example_complexity: float
    domain_complexity: float
    example_sampling: float
    domain_sampling: float

    @property
    def total(self) -> float:
        return sum(self)


def linear_rademacher(radius: float, weight_norm: float, count: int) -> float:
    """XB/√count, for inputs of norm at most X = `radius` and weights of norm at most B."""
    return radius * weight_norm / math.sqrt(count)


def generalisation_gap_bound(
    rademacher_mn: float, rademacher_n: float, domains: int, domain_size: int, delta: float = 0.05
) -> BoundTerms:
    """Theorem 1: by how much risk on new domains can exceed the training risk."""
    return _terms(rademacher_mn, rademacher_n, domains, domain_size, delta, 3)


def erm_excess_risk_bound(
    rademacher_mn: float, rademacher_n: float, domains: int, domain_size: int, delta: float = 0.05
) -> BoundTerms:
    """Corollary 1: by how much ERM's risk on new domains can exceed the best in its class."""
    return _terms(rademacher_mn, rademacher_n, domains, domain_size, delta, 2)


def svc_gap_bound(
    c: float, radius: float, domains: int, domain_size: int, delta: float
) -> BoundTerms:
    """Theorem 1 for an SVC, whose objective is C at w = 0, so that ‖w‖ ≤ √C."""
    complexities = (
        linear_rademacher(radius, math.sqrt(c), n) for n in (domains * domain_size, domains)
    )
    by_example, by_domain = complexities
    return generalisation_gap_bound(by_example, by_domain, domains, domain_size, delta)


def _terms(mn: float, n: float, domains: int, size: int, delta: float, factor: int) -> BoundTerms:
    if not (0 < delta < 0.5 and domains >= 1 and size >= 1):
        raise ValueError("need 0 < delta < 0.5, and at least one domain and one example")
    sampling = factor * math.sqrt(math.log(2 / delta) / (2 * domains))
    return BoundTerms(2 * mn, 2 * n, sampling / math.sqrt(size), sampling)
