"""Theorem 1 and Corollary 1 of the complexity paper.

Both need a 1-Lipschitz loss with values in [0, 1], and hold with probability at least 1 − 2 delta.
The paper writes n for the number of domains, and m for the number of examples in each.
"""

import math
from typing import NamedTuple


class BoundTerms(NamedTuple):
    """The four terms of a bound.

    Attributes
    ----------
    example_complexity, domain_complexity : float
        Twice the Rademacher complexity over all the examples, and twice that over the domains.
    example_sampling, domain_sampling : float
        The confidence terms for the random draw of the examples, and for that of the domains.
    """

    example_complexity: float
    domain_complexity: float
    example_sampling: float
    domain_sampling: float

    @property
    def total(self) -> float:
        """Return the bound, which is the sum of its terms."""
        return sum(self)


def linear_rademacher(radius: float, weight_norm: float, count: int) -> float:
    """Return the bound XB/√n on the Rademacher complexity of linear models.

    Parameters
    ----------
    radius : float
        The largest norm X of an input.
    weight_norm : float
        The largest norm B of the weights.
    count : int
        The sample size n.

    Returns
    -------
    float
        The bound.

    Examples
    --------
    >>> linear_rademacher(radius=2, weight_norm=3, count=100)
    0.6
    """
    return radius * weight_norm / math.sqrt(count)


def generalisation_gap_bound(
    rademacher_mn: float, rademacher_n: float, domains: int, domain_size: int, delta: float = 0.05
) -> BoundTerms:
    """Bound the amount by which the risk on new domains exceeds the training risk (Theorem 1).

    Parameters
    ----------
    rademacher_mn : float
        The Rademacher complexity of the class of models on a sample of all m · n examples.
    rademacher_n : float
        Its Rademacher complexity on a sample with one example from each of the n domains.
    domains : int
        The number n of training domains.
    domain_size : int
        The number m of examples in each.
    delta : float, optional
        The bound holds with probability at least 1 − 2 delta.

    Returns
    -------
    BoundTerms
        The four terms, whose `total` is the bound.

    Examples
    --------
    >>> bound = generalisation_gap_bound(0.01, 0.3, domains=3, domain_size=1000)
    >>> print(f"{bound.total:.3f}")
    3.047
    """
    return _bound_terms(rademacher_mn, rademacher_n, domains, domain_size, delta, sampling_factor=3)


def erm_excess_risk_bound(
    rademacher_mn: float, rademacher_n: float, domains: int, domain_size: int, delta: float = 0.05
) -> BoundTerms:
    """Bound how far ERM's risk on new domains exceeds that of the best model (Corollary 1).

    Parameters
    ----------
    rademacher_mn : float
        The Rademacher complexity of the class of models on a sample of all m · n examples.
    rademacher_n : float
        Its Rademacher complexity on a sample with one example from each of the n domains.
    domains : int
        The number n of training domains.
    domain_size : int
        The number m of examples in each.
    delta : float, optional
        The bound holds with probability at least 1 − 2 delta.

    Returns
    -------
    BoundTerms
        The four terms, whose `total` is the bound.

    Examples
    --------
    >>> bound = erm_excess_risk_bound(0.01, 0.3, domains=3, domain_size=1000)
    >>> print(f"{bound.total:.3f}")
    2.238
    """
    return _bound_terms(rademacher_mn, rademacher_n, domains, domain_size, delta, sampling_factor=2)


def svc_gap_bound(
    c: float, radius: float, domains: int, domain_size: int, delta: float
) -> BoundTerms:
    """Return `generalisation_gap_bound` for a linear SVC on inputs of norm at most `radius`."""
    # The objective is C at w = 0 and includes the penalty ‖w‖², so its minimiser has ‖w‖ ≤ √C.
    weight_norm = math.sqrt(c)
    rademacher_mn = linear_rademacher(radius, weight_norm, domains * domain_size)
    rademacher_n = linear_rademacher(radius, weight_norm, domains)
    return generalisation_gap_bound(rademacher_mn, rademacher_n, domains, domain_size, delta)


def _bound_terms(
    rademacher_mn: float,
    rademacher_n: float,
    domains: int,
    domain_size: int,
    delta: float,
    sampling_factor: int,
) -> BoundTerms:
    """Return the terms of either bound. The two differ only in `sampling_factor`."""
    if not (0 < delta < 0.5 and domains >= 1 and domain_size >= 1):
        raise ValueError("need 0 < delta < 0.5, and at least one domain and one example")
    domain_sampling = sampling_factor * math.sqrt(math.log(2 / delta) / (2 * domains))
    return BoundTerms(
        example_complexity=2 * rademacher_mn,
        domain_complexity=2 * rademacher_n,
        example_sampling=domain_sampling / math.sqrt(domain_size),
        domain_sampling=domain_sampling,
    )
