"""The bounds of the variance paper, for a loss with values in [0, `loss_max`].

`sizes` are the domains' numbers of examples. Covering numbers are passed as their natural log.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from dgflow.theory.risk_variance import Floats


def log_covering_number(
    parameters: int, diameter: float, lipschitz: float, epsilon: float
) -> float:
    """The log of the parametric example's bound, (1 + diameter · L / ε) ^ d."""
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
    """Theorem 1: a bound on the in-distribution risk that holds with probability 1 − delta."""
    m_i, within = _by_domain(sizes, within_variances)
    m, n = m_i.sum(), len(m_i)
    lam = _lambda(math.log(n + 2) + log_covering, m, delta)
    return float(
        risk
        + lam * math.sqrt(between_variance)
        + lam * np.sqrt((m_i - 1) * within / m).sum()
        + loss_max * lam**2 * np.sqrt((m - 1) * m_i / (m * (m_i - 1))).sum()
        + loss_max * lam**2 * (4 * m - 1) / (3 * m)
        + epsilon * (2 + lam + lam * np.sqrt((m_i - 1) / m).sum())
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
    """Corollary 2: the penalised fit's excess risk. `best_variance` is V of the best function."""
    m_i, within = _by_domain(sizes, within_variances)
    m = m_i.sum()
    lam = _lambda(math.log(2) + np.logaddexp(log_covering, 0), m, delta)
    return float(
        2 * lam * math.sqrt((m - 1) * best_variance / m)
        + lam * np.sqrt(m_i * within / m).sum()
        + epsilon * (2 + lam + lam * np.sqrt(m_i / m).sum())
        + loss_max * lam**2 * 4 * (4 * m - 1) / (3 * m)
    )


def rho_prime(
    *,
    between_variance: float,
    alpha: float,
    domains: int,
    smallest_share: float,
    loss_max: float = 1.0,
) -> float:
    """Theorem 4: the radius at which the penalty equals the worst case uniformly."""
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
    """Theorem 7, which holds with probability 1 − (2 + domains) · exp(−t).

    `6r* + 14MB` stands outside the last root, as Lemma 8 has it; the theorem prints it inside.
    """
    m_i, moments = _by_domain(sizes, second_moments)
    _, roots = _by_domain(sizes, domain_fixed_points)
    m, n = m_i.sum(), len(m_i)
    if not 0 < t < m:
        raise ValueError("t must lie between 0 and the number of examples")
    b = (t + math.log(math.ceil(math.log(m / t)))) / m
    c = 2 * ((2 * math.e + 84 * loss_max) * b + 36 * fixed_point)
    tail = c * loss_max * t / m * (4 + 7 * loss_max / 3)
    return (
        (1 + math.sqrt(2 * c)) * risk
        + math.sqrt(2 * c * between_variance)
        + math.sqrt(1.5 * c * (m_i @ moments) / m)
        + math.sqrt(144 * c * loss_max**2 * (m_i @ roots) / m + n * tail)
        + math.sqrt(144 * c * loss_max**2 * fixed_point + tail)
        + 6 * fixed_point
        + 14 * loss_max * b
    )


def _by_domain(sizes: ArrayLike, values: ArrayLike) -> tuple[Floats, Floats]:
    m_i, given = np.asarray(sizes, dtype=np.float64), np.asarray(values, dtype=np.float64)
    if (
        m_i.ndim != 1
        or len(m_i) < 2
        or m_i.min() < 2
        or given.shape != m_i.shape
        or given.min() < 0
    ):
        raise ValueError(
            "need two domains or more, each with two examples and one value of 0 or more"
        )
    return m_i, given


def _lambda(log_count: float, examples: float, delta: float) -> float:
    if not 0 < delta < 1:
        raise ValueError("delta must lie between 0 and 1")
    return math.sqrt(2 * (log_count - math.log(delta)) / (examples - 1))
