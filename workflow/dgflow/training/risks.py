"""Risks by domain, their variance, and other pieces that several algorithms share.

A *risk* is a mean loss.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from dgflow.training.batch import Batch, Network
from dgflow.training.search import Hyperparameters

# exp(-40) is negligible beside a kernel's diagonal, and smaller values are slow to compute with.
SMALLEST_EXPONENT = -40


def variance_penalty(risks: Tensor, weights: Tensor | None = None, *, root: bool = True) -> Tensor:
    """Return the weighted standard deviation, or the variance, of the domains' risks.

    The variance is V = Σ q (risks − Σ q · risks)², where q is `weights` scaled to sum to 1.

    Parameters
    ----------
    risks
        The mean loss of each domain.
    weights
        The domains' weights, which are equal by default. For weighting correction, pass the
        domains' sizes.
    root
        Whether to return √V instead of V.

    Returns
    -------
    Tensor
        A scalar. Its gradient is finite even when all the risks are equal.

    Examples
    --------
    >>> variance_penalty(torch.tensor([1.0, 5.0]))
    tensor(2.)
    """
    q = torch.ones_like(risks) if weights is None else torch.as_tensor(weights).to(risks)
    q = q / q.sum()
    deviations = risks - q @ risks
    variance = q @ deviations.square()
    if not root:
        return variance
    # The square root has an infinite slope at 0. So take it just above 0, and then zero the result.
    smallest_positive = torch.finfo(variance.dtype).tiny
    return variance.clamp_min(smallest_positive).sqrt() * (variance > 0)


class Risks(NamedTuple):
    """A network's risks on one batch.

    Attributes
    ----------
    mean
        The weighted mean of the domains' risks.
    groups
        The risks that a penalty compares. They are the domains', or the classes' if the batch
        says `by_class`.
    weights
        The groups' weights. A class that is absent from the batch has weight zero.
    """

    mean: Tensor
    groups: Tensor
    weights: Tensor

    def reweighted(self, weights: Tensor) -> Tensor:
        """Return the mean risk, plus the change that comes from giving the groups these weights."""
        return self.mean + (weights - self.weights) @ self.groups


def risks_of(network: Network, batch: Batch, anchored: bool = False) -> Risks:
    """Return the network's risks on a batch.

    Groups are weighted equally. If `anchored` is true, domains are weighted by the layout's
    `anchor` instead, and classes by their shares of the batch.
    """
    logits = network(batch.x)
    losses = batch.losses(logits)
    domain_risks = batch.domain_means(losses)
    anchor = batch.layout.anchor
    domain_weights = anchor if anchored else torch.full_like(anchor, 1 / len(anchor))
    if not batch.by_class:
        return Risks(domain_weights @ domain_risks, domain_risks, domain_weights)

    classes = torch.arange(logits.shape[1], device=logits.device)
    row_weights_by_class = (batch.y == classes[:, None]) * batch.layout.pooling
    class_shares = row_weights_by_class.sum(dim=1)
    is_present = (class_shares > 0).to(class_shares)
    # An absent class is divided by 1 instead of by 0.
    class_risks = row_weights_by_class @ losses / (class_shares + 1 - is_present)
    class_weights = class_shares if anchored else is_present / is_present.sum()
    return Risks(domain_weights @ domain_risks, class_risks, class_weights)


def annealed_lambda(hp: Hyperparameters, step: int) -> Any:
    """Return the penalty's weight on DomainBed's schedule: 1 before `anneal_steps`, then lambda."""
    has_annealed = step >= hp["anneal_steps"]
    # A stacked loss cannot use `if` on a tensor, so this relies on λ⁰ = 1 and λ¹ = λ.
    return hp["lambda"] ** has_annealed


def mean_pair_distance(products: Tensor) -> Tensor:
    """Return the mean squared distance between pairs of points, given their inner products."""
    points = len(products)
    pairs = max(1, points * (points - 1) // 2)
    return (points * products.diagonal().sum() - products.sum()) / pairs


def gaussian_kernels(distances: Tensor, bandwidths: Sequence[float]) -> Tensor:
    """Return Σ exp(−c · distances) over the bandwidths c, given squared distances."""
    constant_distances = distances.detach()
    kernel, slope = kernels_and_slope(constant_distances, bandwidths)
    # The second term is zero, but carries the right gradient. Autograd then stores one matrix
    # instead of one for each bandwidth.
    return kernel + slope * (distances - constant_distances)


def kernels_and_slope(distances: Tensor, bandwidths: Sequence[float]) -> tuple[Tensor, Tensor]:
    """Return Σ exp(−c · distances) over the bandwidths c, and its derivative by the distances.

    This works in place, so `distances` must be detached from autograd.
    """

    def gaussian(bandwidth: float) -> Tensor:
        return (distances * -bandwidth).clamp_min_(SMALLEST_EXPONENT).exp_()

    kernel = gaussian(bandwidths[0])
    slope = kernel * -bandwidths[0]
    for bandwidth in bandwidths[1:]:
        term = gaussian(bandwidth)
        kernel.add_(term)
        slope.sub_(term, alpha=bandwidth)
    return kernel, slope
