"""Statistics of losses within and between domains, from sections 2 and 3 of the variance paper."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]


class VarianceSplit(NamedTuple):
    between: float
    within: float
    f_statistic: float
    p_value: float


def as_weights(weights: ArrayLike | None, count: int) -> Floats:
    """Weights that sum to 1; equal ones if none are given."""
    given = np.ones(count) if weights is None else np.asarray(weights, dtype=np.float64)
    if given.shape != (count,) or not np.all(given >= 0) or not 0 < given.sum() < np.inf:
        raise ValueError(
            f"expected {count} weights, none negative and not all zero; got {weights!r}"
        )
    return given / given.sum()


def mean_and_variance(risks: Floats, weights: Floats) -> tuple[float, float]:
    mean = float(weights @ risks)
    # Equal risks must give exactly zero, whatever the rounding of their mean.
    return mean, float(weights @ (risks - mean) ** 2) if np.ptp(risks) else 0.0


def split_variance(losses_by_domain: Sequence[ArrayLike]) -> VarianceSplit:
    """The two parts of the losses' variance, and the F-test of equal risks.

    The statistic has the degrees of freedom that the paper leaves out.
    """
    from scipy.special import fdtrc

    losses = [np.asarray(domain, dtype=np.float64) for domain in losses_by_domain]
    domains, examples = len(losses), sum(map(len, losses))
    shares = as_weights([len(domain) for domain in losses], domains)
    _, between = mean_and_variance(np.array([domain.mean() for domain in losses]), shares)
    within = float(shares @ [domain.var() for domain in losses])
    if domains < 2 or examples == domains or between == within == 0:
        return VarianceSplit(between, within, math.nan, math.nan)
    ratio = (between / (domains - 1)) / (within / (examples - domains)) if within else math.inf
    return VarianceSplit(
        between, within, ratio, float(fdtrc(domains - 1, examples - domains, ratio))
    )


def gap_bound(
    risks: ArrayLike, train_mixture: ArrayLike, test_mixture: ArrayLike | None = None
) -> float:
    """Equation 6: the most by which risk on the test mixture can exceed the training risk."""
    by_domain = np.asarray(risks, dtype=np.float64)
    train, test = (
        as_weights(train_mixture, len(by_domain)),
        as_weights(test_mixture, len(by_domain)),
    )
    return math.sqrt(np.sum((test - train) ** 2 / train) * mean_and_variance(by_domain, train)[1])
