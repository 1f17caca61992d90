"""The worst mixture of domains near an anchor, from sections 3.2 and 4 of the variance paper.

The region is: q ≥ alpha, Σ q = 1 and Σ (q − anchor)² / anchor ≤ 2 rho. The anchor is given as
positive weights, by default equal.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from dgflow.theory.risk_variance import Floats, as_weights, mean_and_variance


class WorstCase(NamedTuple):
    risk: float
    weights: Floats


def worst_case(
    risks: ArrayLike, rho: float, alpha: float = 0.0, anchor: ArrayLike | None = None
) -> WorstCase:
    """The exact maximum of Σ q · risks over the region, and the q that reaches it."""
    by_domain, centre = _checked(risks, anchor, alpha)
    if not rho >= 0:
        raise ValueError(f"rho must not be negative; got {rho}")
    mean, variance = mean_and_variance(by_domain, centre)

    def tilted(slope: float) -> Floats:
        # By the KKT conditions, the maximiser is of this form for some slope.
        return _nearest(centre * (1 + slope * (by_domain - mean)), centre, alpha)

    def excess(slope: float) -> float:
        return _distance(tilted(slope), centre) - rho

    if excess(0) > 1e-12:
        raise ValueError(f"the region is empty: alpha = {alpha} needs rho ≥ {excess(0) + rho:.6g}")
    if variance == 0 or excess(0) >= 0:
        weights = tilted(0)
    elif (
        alpha > -math.inf
        and _distance(corner := _corner(by_domain, centre, alpha), centre) <= rho + 1e-14
    ):
        weights = corner
    elif equals_penalty(by_domain, rho, alpha, centre):
        weights = tilted(math.sqrt(2 * rho / variance))
    else:
        from scipy.optimize import brentq

        steep = math.sqrt(2 * rho / variance)
        while excess(steep) < 0:
            steep *= 2
        weights = tilted(brentq(excess, 0, steep, xtol=1e-14 * steep))
    return WorstCase(float(weights @ by_domain), weights)


def equals_penalty(
    risks: ArrayLike, rho: float, alpha: float = 0.0, anchor: ArrayLike | None = None
) -> bool:
    """Condition 14: whether the worst case is exactly R + √(2 rho V). With V = 0 it always is."""
    by_domain, centre = _checked(risks, anchor, alpha)
    mean, variance = mean_and_variance(by_domain, centre)
    if variance == 0:
        return True
    return bool(
        np.all(centre * (1 + math.sqrt(2 * rho / variance) * (by_domain - mean)) >= alpha - 1e-12)
    )


def rho_minus(risks: ArrayLike, alpha: float = 0.0, anchor: ArrayLike | None = None) -> float:
    """Theorems 3 and 5: a radius up to which condition 14 is sure to hold."""
    by_domain, centre = _checked(risks, anchor, alpha)
    if alpha > centre.min():
        raise ValueError("rho_minus needs alpha to be at most the anchor's smallest weight")
    mean, variance = mean_and_variance(by_domain, centre)
    if variance == 0:
        return math.inf
    return float(np.min((alpha / centre - 1) ** 2) * variance / (2 * (by_domain.min() - mean) ** 2))


def rho_plus(anchor: ArrayLike, alpha: float = 0.0) -> float:
    """Theorem 3: the radius at which the region holds every mixture with the floor alpha."""
    _, centre = _checked(anchor, anchor, alpha)
    corners = alpha + (1 - len(centre) * alpha) * np.eye(len(centre))
    return max(_distance(corner, centre) for corner in corners)


def _checked(risks: ArrayLike, anchor: ArrayLike | None, alpha: float) -> tuple[Floats, Floats]:
    by_domain = np.asarray(risks, dtype=np.float64)
    if by_domain.ndim != 1 or not np.isfinite(by_domain).all():
        raise ValueError("risks must be a list of finite numbers")
    centre = as_weights(anchor, len(by_domain))
    if not centre.all():
        raise ValueError("the anchor's weights must be positive")
    if not alpha * len(centre) <= 1 + 1e-12:
        raise ValueError(f"the region is empty: {len(centre)} weights of at least {alpha} exceed 1")
    return by_domain, centre


def _distance(weights: Floats, centre: Floats) -> float:
    return float(np.sum((weights - centre) ** 2 / centre) / 2)


def _nearest(target: Floats, centre: Floats, floor: float, total: float = 1.0) -> Floats:
    """The weights nearest to `target`, in the region's metric, with that floor and total."""
    free = np.ones(len(target), bool)
    while free.any():
        spare = target[free].sum() + np.where(free, 0, floor).sum() - total
        weights = np.where(free, target - centre * spare / centre[free].sum(), floor)
        if np.all(weights >= floor):
            return weights
        free &= weights >= floor
    return np.full(len(target), floor)


def _corner(risks: Floats, centre: Floats, floor: float) -> Floats:
    """The maximiser with no limit on the radius; if several domains tie, the nearest one."""
    worst, weights = risks == risks.max(), np.full(len(risks), float(floor))
    weights[worst] = _nearest(centre[worst], centre[worst], floor, 1 - floor * np.sum(~worst))
    return weights
