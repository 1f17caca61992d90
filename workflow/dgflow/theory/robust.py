"""The worst mixture of domains near a reference one, from sections 3.2 and 4 of the variance paper.

The reference mixture is called the *anchor*. The *region* around it holds every mixture q with

    Σ q = 1,    q ≥ alpha,    and    Σ (q − anchor)² / anchor ≤ 2 rho.

It is thus a χ² ball of radius rho, in which no weight may fall below the floor alpha. R and V stand
for the mean and the variance of the domains' risks under the anchor.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from dgflow.theory.risk_variance import Floats, as_weights, mean_and_variance

# A constraint that is broken by no more than this counts as met, to allow for rounding.
CONSTRAINT_TOLERANCE = 1e-12
# The mixture that `worst_case` returns is found to about this precision.
SOLUTION_TOLERANCE = 1e-14


class WorstCase(NamedTuple):
    """The highest risk of any mixture in the region, and the weights of that mixture."""

    risk: float
    weights: Floats


def worst_case(
    risks: ArrayLike, rho: float, alpha: float = 0.0, anchor: ArrayLike | None = None
) -> WorstCase:
    """Find exactly the mixture q of domains near the anchor that maximises the risk Σ q · risks.

    Parameters
    ----------
    risks : array-like of shape (n_domains,)
        The risk of each domain.
    rho : float
        The radius of the region: Σ (q − anchor)² / anchor may be at most 2 rho.
    alpha : float, optional
        The smallest weight that a domain may get. It may be negative, or minus infinity.
    anchor : array-like of shape (n_domains,), optional
        The centre of the region, as positive weights that need not sum to 1. By default they are
        equal.

    Returns
    -------
    WorstCase
        The highest `risk`, and the `weights` that reach it.

    Raises
    ------
    ValueError
        If an argument is invalid, or no mixture meets the constraints.

    Examples
    --------
    >>> worst_case([0.25, 0.75], rho=0.125)
    WorstCase(risk=0.625, weights=array([0.25, 0.75]))
    """
    domain_risks, anchor_weights = _validate(risks, anchor, alpha)
    if not rho >= 0:
        raise ValueError(f"rho must not be negative; got {rho}")
    weights = _worst_mixture(domain_risks, rho, alpha, anchor_weights)
    return WorstCase(float(weights @ domain_risks), weights)


def _worst_mixture(risks: Floats, rho: float, alpha: float, anchor: Floats) -> Floats:
    """Return the weights of the worst mixture, given arguments that have been validated."""
    mean, variance = mean_and_variance(risks, anchor)

    # By the KKT conditions, the answer is the anchor tilted towards the riskier domains with some
    # slope, and then projected onto the floor. A steeper slope leads further from the anchor.
    def tilted(slope: float) -> Floats:
        return _project(_tilt(anchor, risks - mean, slope), anchor, alpha)

    def distance_beyond_radius(slope: float) -> float:
        return _divergence(tilted(slope), anchor) - rho

    nearest = tilted(0)
    smallest_radius = _divergence(nearest, anchor)
    if smallest_radius - rho > CONSTRAINT_TOLERANCE:
        raise ValueError(f"the region is empty: alpha = {alpha} needs rho ≥ {smallest_radius:.6g}")
    if variance == 0 or smallest_radius >= rho:
        # Either all mixtures have the same risk, or the region holds only this one.
        return nearest

    # If only the floor limits the risk, the answer is a corner of the region.
    if alpha > -math.inf:
        corner = _worst_corner(risks, anchor, alpha)
        if _divergence(corner, anchor) <= rho + SOLUTION_TOLERANCE:
            return corner

    # If only the radius limits it, the slope has a closed form.
    slope = math.sqrt(2 * rho / variance)
    if equals_penalty(risks, rho, alpha, anchor):
        return tilted(slope)

    # Both limit it, so search for the slope that just reaches the radius. SciPy is slow to import.
    from scipy.optimize import brentq

    max_slope = slope
    while distance_beyond_radius(max_slope) < 0:
        max_slope *= 2
    slope = brentq(distance_beyond_radius, 0, max_slope, xtol=SOLUTION_TOLERANCE * max_slope)
    return tilted(slope)


def equals_penalty(
    risks: ArrayLike, rho: float, alpha: float = 0.0, anchor: ArrayLike | None = None
) -> bool:
    """Return whether the worst-case risk is exactly the penalised risk R + √(2 rho V).

    This is the paper's condition 14. R and V are the mean and the variance of the risks under the
    anchor.

    Parameters
    ----------
    risks : array-like of shape (n_domains,)
        The risk of each domain.
    rho : float
        The radius of the region: Σ (q − anchor)² / anchor may be at most 2 rho.
    alpha : float, optional
        The smallest weight that a domain may get. It may be negative, or minus infinity.
    anchor : array-like of shape (n_domains,), optional
        The centre of the region, as positive weights that need not sum to 1. By default they are
        equal.

    Returns
    -------
    bool
        True if the mixture that has the penalised risk stays above the floor, or if V is zero.

    Examples
    --------
    >>> equals_penalty([0.25, 0.75], rho=0.125)
    True
    """
    domain_risks, anchor_weights = _validate(risks, anchor, alpha)
    mean, variance = mean_and_variance(domain_risks, anchor_weights)
    if variance == 0:
        return True
    slope = math.sqrt(2 * rho / variance)
    weights = _tilt(anchor_weights, domain_risks - mean, slope)
    return bool(np.all(weights >= alpha - CONSTRAINT_TOLERANCE))


def rho_minus(risks: ArrayLike, alpha: float = 0.0, anchor: ArrayLike | None = None) -> float:
    """Return a radius up to which `equals_penalty` is sure to be true (Theorems 3 and 5).

    Parameters
    ----------
    risks : array-like of shape (n_domains,)
        The risk of each domain.
    alpha : float, optional
        The smallest weight that a domain may get. It must not exceed the anchor's smallest
        weight.
    anchor : array-like of shape (n_domains,), optional
        The centre of the region, as positive weights that need not sum to 1. By default they are
        equal.

    Returns
    -------
    float
        The radius ρ₋, which is infinite if all risks are equal.

    Examples
    --------
    >>> radius = rho_minus([0.1, 0.2, 0.6])
    >>> print(f"{radius:.3f}")
    0.583
    """
    domain_risks, anchor_weights = _validate(risks, anchor, alpha)
    if alpha > anchor_weights.min():
        raise ValueError("rho_minus needs alpha to be at most the anchor's smallest weight")
    mean, variance = mean_and_variance(domain_risks, anchor_weights)
    if variance == 0:
        return math.inf

    # Each weight may change by this share of itself before it reaches the floor.
    change_to_floor = alpha / anchor_weights - 1
    lowest_deviation = domain_risks.min() - mean
    return float(np.min(change_to_floor**2) * variance / (2 * lowest_deviation**2))


def rho_plus(anchor: ArrayLike, alpha: float = 0.0) -> float:
    """Return the radius at which the region holds every mixture above the floor (Theorem 3).

    Parameters
    ----------
    anchor : array-like of shape (n_domains,)
        The centre of the region, as positive weights that need not sum to 1.
    alpha : float, optional
        The smallest weight that a domain may get. It may be negative, or minus infinity.

    Returns
    -------
    float
        The radius ρ₊, beyond which the worst case grows no further.

    Examples
    --------
    >>> radius = rho_plus(anchor=[5, 3, 2])
    >>> print(f"{radius:.3f}")
    2.000
    """
    raw_weights = np.asarray(anchor, dtype=np.float64)
    n_domains = raw_weights.size
    anchor_weights = _validate_anchor(raw_weights, n_domains, alpha)
    # In each corner, one domain gets all the weight that the floor leaves over.
    spare_weight = 1 - n_domains * alpha
    corners = alpha + spare_weight * np.eye(n_domains)
    return max(_divergence(corner, anchor_weights) for corner in corners)


def _validate(risks: ArrayLike, anchor: ArrayLike | None, alpha: float) -> tuple[Floats, Floats]:
    """Return the risks and the normalised anchor as arrays, or raise `ValueError`."""
    domain_risks = np.asarray(risks, dtype=np.float64)
    if domain_risks.ndim != 1 or not np.isfinite(domain_risks).all():
        raise ValueError("risks must be a list of finite numbers")
    return domain_risks, _validate_anchor(anchor, len(domain_risks), alpha)


def _validate_anchor(anchor: ArrayLike | None, n_domains: int, alpha: float) -> Floats:
    """Return the anchor scaled to sum to 1, or raise `ValueError` if it or the floor is invalid."""
    anchor_weights = as_weights(anchor, n_domains)
    if np.any(anchor_weights == 0):
        raise ValueError("the anchor's weights must be positive")
    if not alpha * n_domains <= 1 + CONSTRAINT_TOLERANCE:
        raise ValueError(f"the region is empty: {n_domains} weights of at least {alpha} exceed 1")
    return anchor_weights


def _divergence(weights: Floats, anchor: Floats) -> float:
    """Return half the χ² divergence of a mixture from the anchor, which rho limits."""
    return float(np.sum((weights - anchor) ** 2 / anchor) / 2)


def _tilt(anchor: Floats, centred_risks: Floats, slope: float) -> Floats:
    """Return the anchor with weight moved to the domains whose risk is above the mean."""
    return anchor * (1 + slope * centred_risks)


def _project(target: Floats, anchor: Floats, floor: float, total: float = 1.0) -> Floats:
    """Return the weights nearest to `target` that sum to `total` and are all at least `floor`.

    Distance is measured as in `_divergence`. The weights that fall below the floor are fixed there,
    and the others are adjusted again, until none falls below it.
    """
    is_free = np.ones(len(target), bool)
    while is_free.any():
        fixed_total = np.where(is_free, 0, floor).sum()
        surplus = target[is_free].sum() + fixed_total - total
        # The free weights give up the surplus in proportion to the anchor.
        adjusted = target - anchor * surplus / anchor[is_free].sum()
        weights = np.where(is_free, adjusted, floor)
        if np.all(weights >= floor):
            return weights
        is_free &= weights >= floor
    return np.full(len(target), floor)


def _worst_corner(risks: Floats, anchor: Floats, floor: float) -> Floats:
    """Return the worst mixture if the radius were unlimited.

    All domains but the riskiest get the floor. If several tie for riskiest, they share the rest of
    the weight in the way that is nearest to the anchor.
    """
    is_riskiest = risks == risks.max()
    remaining_weight = 1 - floor * np.sum(~is_riskiest)
    riskiest_anchor = anchor[is_riskiest]

    weights = np.full(len(risks), float(floor))
    weights[is_riskiest] = _project(riskiest_anchor, riskiest_anchor, floor, remaining_weight)
    return weights
