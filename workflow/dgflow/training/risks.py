"""Risks by domain and their variance: the parts that several algorithms share."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from dgflow.training.batch import Batch, Network
from dgflow.training.search import Hyperparameters

# exp(−40) is nothing beside a kernel's diagonal, and smaller values are slow to compute with.
SMALLEST_EXPONENT = -40


def variance_penalty(risks: Tensor, weights: Tensor | None = None, *, root: bool = True) -> Tensor:
    """√V, where V = Σ q (risks − Σ q · risks)²; or V itself, without `root`.

    `risks` has one mean loss a domain. q is `weights` scaled to sum to 1, by default equal; pass
    the domains' sizes for weighting correction. The gradient is finite when all risks are equal.
    """
    q = torch.ones_like(risks) if weights is None else torch.as_tensor(weights).to(risks)
    q = q / q.sum()
    variance = q @ (risks - q @ risks).square()
    if not root:
        return variance
    return variance.clamp_min(torch.finfo(variance.dtype).tiny).sqrt() * (variance > 0)


class Risks(NamedTuple):
    mean: Tensor
    """The weighted mean over domains."""
    groups: Tensor
    """The risks that a penalty compares: of domains, or of classes."""
    weights: Tensor
    """The groups' weights; zero for a class that the batch lacks."""

    def reweighted(self, weights: Tensor) -> Tensor:
        """The mean, plus what the groups' risk gains under other weights."""
        return self.mean + (weights - self.weights) @ self.groups


def risks_of(network: Network, batch: Batch, anchored: bool = False) -> Risks:
    """Weighs groups equally, or by their shares if `anchored`."""
    logits = network(batch.x)
    losses, anchor = batch.losses(logits), batch.layout.anchor
    by_domain = batch.domain_means(losses)
    weights = anchor if anchored else torch.full_like(anchor, 1 / len(anchor))
    if not batch.by_class:
        return Risks(weights @ by_domain, by_domain, weights)
    classes = torch.arange(logits.shape[1], device=logits.device)
    membership = (batch.y == classes[:, None]) * batch.layout.pooling
    shares = membership.sum(dim=1)
    present = (shares > 0).to(shares)
    by_class = membership @ losses / (shares + 1 - present)
    return Risks(weights @ by_domain, by_class, shares if anchored else present / present.sum())


def annealed_lambda(hp: Hyperparameters, step: int) -> Any:
    """DomainBed's schedule: 1 until `anneal_steps`, then lambda."""
    return hp["lambda"] ** (step >= hp["anneal_steps"])


def mean_pair_distance(products: Tensor) -> Tensor:
    """The mean squared distance over pairs of points, from their matrix of inner products."""
    count = len(products)
    pairs = max(1, count * (count - 1) // 2)
    return (count * products.diagonal().sum() - products.sum()) / pairs


def gaussian_kernels(distances: Tensor, bandwidths: Sequence[float]) -> Tensor:
    """Σ exp(−c · distances) over the bandwidths c, for squared distances."""
    fixed = distances.detach()
    value, slope = kernels_and_slope(fixed, bandwidths)
    # Equal to `value`, with the same gradient, and autograd keeps one matrix for all the terms.
    return value + slope * (distances - fixed)


def kernels_and_slope(distances: Tensor, bandwidths: Sequence[float]) -> tuple[Tensor, Tensor]:
    """That sum and its derivative by the distances, outside autograd."""
    terms = ((distances * -c).clamp_min_(SMALLEST_EXPONENT).exp_() for c in bandwidths)
    value = next(terms)
    slope = value * -bandwidths[0]
    for term, bandwidth in zip(terms, bandwidths[1:], strict=True):
        value.add_(term)
        slope.sub_(term, alpha=bandwidth)
    return value, slope
