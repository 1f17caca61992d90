"""The generalisation bounds of the variance paper.

The formulas use the paper's symbols: n is the number of domains, m_i the number of examples in
each, and m their total. `lam` is the paper's λ, the weight of the variance penalty.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from dgflow.theory.risk_variance import Floats


def log_covering_number(
    parameters: int, diameter: float, lipschitz: float, epsilon: float
) -> float:
    """Bound the logarithm of the covering number of a parametric class of models.

    Parameters
    ----------
    parameters : int
        The number d of parameters.
    diameter : float
        The diameter of the set in which they lie.
    lipschitz : float
        The Lipschitz constant L of the loss, as a function of the parameters.
    epsilon : float
        The radius ε of the cover.

    Returns
    -------
    float
        The natural logarithm of (1 + diameter · L / ε) ^ d.

    Examples
    --------
    >>> bound = log_covering_number(parameters=10, diameter=2, lipschitz=1, epsilon=0.01)
    >>> print(f"{bound:.3f}")
    53.033
    """
    return parameters * math.log1p(diameter * lipschitz / epsilon)


def covering_risk_bound(
    *,
    risk: float,
    between_variance: float,
    within_variances: ArrayLike,
    sizes: ArrayLike,
    log_covering: float,
    epsilon: float,
    loss_max: float = 1.0,
    delta: float = 0.05,
) -> float:
    """Bound a model's in-distribution risk by its training risk and its variances (Theorem 1).

    Parameters
    ----------
    risk : float
        The training risk.
    between_variance : float
        The variance of the domains' training risks.
    within_variances : array-like of shape (n_domains,)
        The variance of the loss inside each domain.
    sizes : array-like of shape (n_domains,)
        The number of examples in each domain.
    log_covering : float
        The natural logarithm of the class's covering number, as from `log_covering_number`.
    epsilon : float
        The radius of that cover.
    loss_max : float, optional
        The loss lies between 0 and this value.
    delta : float, optional
        The bound holds with probability at least 1 − delta.

    Returns
    -------
    float
        The bound.

    Examples
    --------
    >>> bound = covering_risk_bound(
    ...     risk=0.1,
    ...     between_variance=0.01,
    ...     within_variances=[0.09, 0.09],
    ...     sizes=[50_000, 50_000],
    ...     log_covering=50,
    ...     epsilon=0.01,
    ... )
    >>> print(f"{bound:.3f}")
    0.142
    """
    m_i, variances = _validate_per_domain(sizes, within_variances)
    m = m_i.sum()
    n = len(m_i)
    lam = _penalty_weight(math.log(n + 2) + log_covering, m, delta)

    between_term = lam * math.sqrt(between_variance)
    within_term = lam * np.sqrt((m_i - 1) * variances / m).sum()
    per_domain_remainder = loss_max * lam**2 * np.sqrt((m - 1) * m_i / (m * (m_i - 1))).sum()
    overall_remainder = loss_max * lam**2 * (4 * m - 1) / (3 * m)
    cover_term = epsilon * (2 + lam + lam * np.sqrt((m_i - 1) / m).sum())
    return float(
        risk + between_term + within_term + per_domain_remainder + overall_remainder + cover_term
    )


def covering_excess_risk_bound(
    *,
    best_variance: float,
    within_variances: ArrayLike,
    sizes: ArrayLike,
    log_covering: float,
    epsilon: float,
    loss_max: float = 1.0,
    delta: float = 0.05,
) -> float:
    """Bound how far the variance-penalised fit's risk exceeds the best model's (Corollary 2).

    Parameters
    ----------
    best_variance : float
        The variance V of the best model in the class.
    within_variances : array-like of shape (n_domains,)
        The variance of the loss inside each domain.
    sizes : array-like of shape (n_domains,)
        The number of examples in each domain.
    log_covering : float
        The natural logarithm of the class's covering number, as from `log_covering_number`.
    epsilon : float
        The radius of that cover.
    loss_max : float, optional
        The loss lies between 0 and this value.
    delta : float, optional
        The bound holds with probability at least 1 − delta.

    Returns
    -------
    float
        The bound.

    Examples
    --------
    >>> bound = covering_excess_risk_bound(
    ...     best_variance=0.01,
    ...     within_variances=[0.09, 0.09],
    ...     sizes=[50_000, 50_000],
    ...     log_covering=50,
    ...     epsilon=0.01,
    ... )
    >>> print(f"{bound:.3f}")
    0.047
    """
    m_i, variances = _validate_per_domain(sizes, within_variances)
    m = m_i.sum()
    # This is log(2 (N + 1)) for the covering number N, which may itself be too large for a float.
    log_n_events = math.log(2) + np.logaddexp(log_covering, 0)
    lam = _penalty_weight(log_n_events, m, delta)

    best_model_term = 2 * lam * math.sqrt((m - 1) * best_variance / m)
    within_term = lam * np.sqrt(m_i * variances / m).sum()
    cover_term = epsilon * (2 + lam + lam * np.sqrt(m_i / m).sum())
    remainder = loss_max * lam**2 * 4 * (4 * m - 1) / (3 * m)
    return float(best_model_term + within_term + cover_term + remainder)


def rho_prime(
    *,
    between_variance: float,
    alpha: float,
    domains: int,
    smallest_share: float,
    loss_max: float = 1.0,
) -> float:
    """Return the radius at which the penalised risk equals the worst case uniformly (Theorem 4).

    Parameters
    ----------
    between_variance : float
        The paper's V′_out, which is the variance of the loss less its part within the domains.
        It must be positive.
    alpha : float
        The smallest weight that a domain may get, which must not be positive.
    domains : int
        The number of domains.
    smallest_share : float
        A lower bound on every domain's share of the examples.
    loss_max : float, optional
        The loss lies between 0 and this value.

    Returns
    -------
    float
        The radius ρ′.

    Examples
    --------
    >>> radius = rho_prime(between_variance=0.04, alpha=-1, domains=3, smallest_share=0.2)
    >>> print(f"{radius:.3f}")
    0.018
    """
    if alpha > 0 or between_variance <= 0 or not 0 < smallest_share <= 1 / domains:
        raise ValueError("need alpha ≤ 0, a positive variance, and 0 < smallest_share ≤ 1/domains")
    largest_share = 1 - (domains - 1) * smallest_share
    return between_variance / (16 * loss_max**2) * (alpha / largest_share - 1) ** 2


def localised_risk_bound(
    *,
    risk: float,
    between_variance: float,
    second_moments: ArrayLike,
    sizes: ArrayLike,
    fixed_point: float,
    domain_fixed_points: ArrayLike,
    t: float,
    loss_max: float = 1.0,
) -> float:
    """Bound a model's risk by means of local Rademacher complexities (Theorem 7).

    The theorem prints the terms 6r* + 14MB inside its last square root. They are outside it here,
    as they are in the paper's Lemma 8.

    Parameters
    ----------
    risk : float
        The training risk.
    between_variance : float
        The variance of the domains' training risks.
    second_moments : array-like of shape (n_domains,)
        The mean of the squared loss in each domain.
    sizes : array-like of shape (n_domains,)
        The number of examples in each domain.
    fixed_point : float
        The fixed point r* of the function that bounds the local Rademacher complexity.
    domain_fixed_points : array-like of shape (n_domains,)
        The corresponding fixed point for each domain.
    t : float
        The bound holds with probability at least 1 − (2 + n_domains) · exp(−t).
    loss_max : float, optional
        The loss lies between 0 and this value, which the paper calls M.

    Returns
    -------
    float
        The bound.

    Examples
    --------
    >>> bound = localised_risk_bound(
    ...     risk=0.1,
    ...     between_variance=0.01,
    ...     second_moments=[0.1, 0.1],
    ...     sizes=[50_000, 50_000],
    ...     fixed_point=1e-4,
    ...     domain_fixed_points=[2e-4, 2e-4],
    ...     t=5,
    ... )
    >>> print(f"{bound:.3f}")
    0.239
    """
    m_i, moments = _validate_per_domain(sizes, second_moments)
    _, fixed_points = _validate_per_domain(sizes, domain_fixed_points)
    m = m_i.sum()
    n = len(m_i)
    if not 0 < t < m:
        raise ValueError("t must lie between 0 and the number of examples")

    # These are the theorem's constants B and C.
    b = (t + math.log(math.ceil(math.log(m / t)))) / m
    c = 2 * ((2 * math.e + 84 * loss_max) * b + 36 * fixed_point)
    tail_term = c * loss_max * t / m * (4 + 7 * loss_max / 3)
    return (
        (1 + math.sqrt(2 * c)) * risk
        + math.sqrt(2 * c * between_variance)
        + math.sqrt(1.5 * c * (m_i @ moments) / m)
        + math.sqrt(144 * c * loss_max**2 * (m_i @ fixed_points) / m + n * tail_term)
        + math.sqrt(144 * c * loss_max**2 * fixed_point + tail_term)
        + 6 * fixed_point
        + 14 * loss_max * b
    )


def _validate_per_domain(sizes: ArrayLike, values: ArrayLike) -> tuple[Floats, Floats]:
    """Return the domains' sizes and one value for each as arrays, or raise `ValueError`."""
    domain_sizes = np.asarray(sizes, dtype=np.float64)
    domain_values = np.asarray(values, dtype=np.float64)

    has_several_domains = domain_sizes.ndim == 1 and len(domain_sizes) >= 2
    shapes_are_valid = has_several_domains and domain_values.shape == domain_sizes.shape
    if not shapes_are_valid or domain_sizes.min() < 2 or domain_values.min() < 0:
        raise ValueError(
            "need two domains or more, each with two examples and one value of 0 or more"
        )
    return domain_sizes, domain_values


def _penalty_weight(log_n_events: float, n_examples: float, delta: float) -> float:
    """Return the paper's λ, for a union bound over exp(`log_n_events`) events."""
    if not 0 < delta < 1:
        raise ValueError("delta must lie between 0 and 1")
    return math.sqrt(2 * (log_n_events - math.log(delta)) / (n_examples - 1))
