"""Statistics of losses within and between domains, from sections 2 and 3 of the variance paper.

A domain's *risk* is its mean loss. A *mixture* gives each domain a weight.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]


class VarianceSplit(NamedTuple):
    """A one-way analysis of the variance of the losses, with the domains as its groups.

    Attributes
    ----------
    between : float
        The variance of the domains' risks, with each domain weighted by its size.
    within : float
        The weighted mean of the variances inside the domains. The two add up to the total variance.
    f_statistic, p_value : float
        The F-test of the hypothesis that all risks are equal. Both are NaN if it is undefined.
    """

    between: float
    within: float
    f_statistic: float
    p_value: float


def as_weights(weights: ArrayLike | None, count: int) -> Floats:
    """Check that there are `count` weights and scale them to sum to 1. None means equal weights."""
    values = np.ones(count) if weights is None else np.asarray(weights, dtype=np.float64)
    is_valid = values.shape == (count,) and np.all(values >= 0) and 0 < values.sum() < np.inf
    if not is_valid:
        raise ValueError(
            f"expected {count} weights, none negative and not all zero; got {weights!r}"
        )
    return values / values.sum()


def mean_and_variance(risks: Floats, weights: Floats) -> tuple[float, float]:
    """Return the mean and the variance of the risks, under weights that sum to 1."""
    mean = float(weights @ risks)
    # Equal risks must give exactly zero, however their mean was rounded.
    if np.ptp(risks) == 0:
        return mean, 0.0
    variance = float(weights @ (risks - mean) ** 2)
    return mean, variance


def split_variance(losses_by_domain: Sequence[ArrayLike]) -> VarianceSplit:
    """Split the variance of the losses into its parts between and within domains.

    The F statistic is the usual one. It includes the degrees of freedom, which the paper omits.

    Parameters
    ----------
    losses_by_domain : sequence of array-like
        For each domain, the loss of each of its examples.

    Returns
    -------
    VarianceSplit
        The two parts, and the F-test of equal risks.

    Examples
    --------
    >>> split = split_variance([[0, 2], [4, 6]])
    >>> split.between, split.within
    (4.0, 1.0)
    """
    # SciPy is slow to import, and nothing else in this module needs it.
    from scipy.special import fdtrc

    losses = [np.asarray(domain_losses, dtype=np.float64) for domain_losses in losses_by_domain]
    sizes = [len(domain_losses) for domain_losses in losses]
    shares = as_weights(sizes, len(sizes))
    risks = np.array([domain_losses.mean() for domain_losses in losses])
    variances = np.array([domain_losses.var() for domain_losses in losses])

    _, between = mean_and_variance(risks, shares)
    within = float(shares @ variances)

    between_dof = len(sizes) - 1
    within_dof = sum(sizes) - len(sizes)
    is_constant = between == 0 and within == 0
    if between_dof == 0 or within_dof == 0 or is_constant:
        return VarianceSplit(between, within, f_statistic=math.nan, p_value=math.nan)

    f_statistic = math.inf if within == 0 else (between / between_dof) / (within / within_dof)
    p_value = float(fdtrc(between_dof, within_dof, f_statistic))
    return VarianceSplit(between, within, f_statistic, p_value)


def gap_bound(
    risks: ArrayLike, train_mixture: ArrayLike, test_mixture: ArrayLike | None = None
) -> float:
    """Bound how far the risk on a test mixture exceeds that on the training mixture (equation 6).

    Parameters
    ----------
    risks : array-like of shape (n_domains,)
        The risk of each domain.
    train_mixture : array-like of shape (n_domains,)
        The weight of each domain in training, such as its size. The weights need not sum to 1.
    test_mixture : array-like of shape (n_domains,), optional
        The weight of each domain in testing. By default the weights are equal.

    Returns
    -------
    float
        The square root of the mixtures' χ² divergence times the variance of the risks.

    Examples
    --------
    >>> bound = gap_bound([0.1, 0.3], train_mixture=[900, 100])
    >>> print(f"{bound:.3f}")
    0.080
    """
    domain_risks = np.asarray(risks, dtype=np.float64)
    train_weights = as_weights(train_mixture, len(domain_risks))
    test_weights = as_weights(test_mixture, len(domain_risks))

    chi_squared = np.sum((test_weights - train_weights) ** 2 / train_weights)
    _, variance = mean_and_variance(domain_risks, train_weights)
    return math.sqrt(chi_squared * variance)
