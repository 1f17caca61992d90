"""The losses of eight algorithms, written as DomainBed writes them, with no optimisation.

They are the baseline for the speed of dgflow's heads.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

MMD_KERNEL_SCALES = [10.0**power for power in range(-3, 4)]


class Minibatch(NamedTuple):
    """The inputs and labels that one domain contributes to a step."""

    x: Tensor
    y: Tensor


class PlainLosses:
    """Computes an algorithm's loss from one minibatch for each domain.

    Each algorithm's method has the name of its module in `dgflow.training.algorithms`. Before each
    call, set `step` to the training step and `draws` to dgflow's random draws for that step.
    """

    def __init__(self, body: nn.Module, head: nn.Linear, hp: Mapping[str, float]) -> None:
        self.body = body
        self.head = head
        self.hp = hp
        self.step = 0
        self.draws: Mapping[str, Any] = {}

    def erm(self, minibatches: Sequence[Minibatch]) -> Tensor:
        """Return the cross-entropy of all domains together."""
        x, y = _concatenate(minibatches)
        return cross_entropy(self._predict(x), y)

    def sd(self, minibatches: Sequence[Minibatch]) -> Tensor:
        """Return the loss of spectral decoupling, which penalises large logits."""
        x, y = _concatenate(minibatches)
        logits = self._predict(x)
        return cross_entropy(logits, y) + self.hp["lambda"] * (logits**2).mean()

    def coral(self, minibatches: Sequence[Minibatch]) -> Tensor:
        """Return the loss of CORAL, which aligns the means and covariances of the domains."""
        return self._alignment_loss(minibatches, _coral_distance)

    def mmd(self, minibatches: Sequence[Minibatch]) -> Tensor:
        """Return the loss of MMD, which aligns the domains under a sum of Gaussian kernels."""
        return self._alignment_loss(minibatches, _mmd_distance)

    def mixup(self, minibatches: Sequence[Minibatch]) -> Tensor:
        """Return the loss on blends of each domain with a partner domain."""
        partners = self.draws["partner"]
        shares = self.draws["share"]
        losses = []
        for (x, y), partner, share in zip(minibatches, partners, shares, strict=True):
            partner_x, partner_y = minibatches[partner]
            logits = self._predict(share * x + (1 - share) * partner_x)
            loss = share * cross_entropy(logits, y)
            partner_loss = (1 - share) * cross_entropy(logits, partner_y)
            losses.append(loss + partner_loss)
        return torch.stack(losses).mean()

    def rsc(self, minibatches: Sequence[Minibatch]) -> Tensor:
        """Return the loss of RSC, which masks the features that help the prediction most."""
        x, y = _concatenate(minibatches)
        rows = torch.arange(len(y))
        features = self.body(x)
        logits = self.head(features)

        (gradients,) = torch.autograd.grad(logits[rows, y].sum(), features, retain_graph=True)
        keep = gradients < gradients.quantile(1 - self.hp["feature_drop"], dim=1, keepdim=True)

        # Only the examples that the mask hurts most stay masked.
        probability_drops = logits.softmax(1) - self.head(features * keep).softmax(1)
        harm = probability_drops[rows, y].detach()
        is_unmasked = harm < harm.quantile(1 - self.hp["batch_drop"])
        keep |= is_unmasked[:, None]
        return cross_entropy(self.head(features * keep), y)

    def vrex(self, minibatches: Sequence[Minibatch]) -> Tensor:
        """Return the loss of V-REx, which penalises the variance of the domains' risks."""
        domains = self._predict_by_domain(minibatches)
        risks = torch.stack([cross_entropy(logits, y) for logits, y in domains])
        variance = ((risks - risks.mean()) ** 2).mean()
        return risks.mean() + self._penalty_weight() * variance

    def irm(self, minibatches: Sequence[Minibatch]) -> Tensor:
        """Return the loss of IRM, which penalises each risk's gradient for a scale on the logits.

        The squared gradient is estimated as the product of its values on the even and odd rows.
        """
        losses = []
        for logits, y in self._predict_by_domain(minibatches):
            scale = torch.ones((), dtype=logits.dtype, requires_grad=True)
            even_risk = cross_entropy(logits[0::2] * scale, y[0::2])
            (even_gradient,) = torch.autograd.grad(even_risk, scale, create_graph=True)
            odd_risk = cross_entropy(logits[1::2] * scale, y[1::2])
            (odd_gradient,) = torch.autograd.grad(odd_risk, scale, create_graph=True)
            risk = cross_entropy(logits, y)
            losses.append(risk + self._penalty_weight() * even_gradient * odd_gradient)
        return torch.stack(losses).mean()

    def _penalty_weight(self) -> float:
        return self.hp["lambda"] if self.step >= self.hp["anneal_steps"] else 1

    def _predict(self, x: Tensor) -> Tensor:
        return self.head(self.body(x))

    def _predict_by_domain(self, minibatches: Sequence[Minibatch]) -> list[tuple[Tensor, Tensor]]:
        """Return each domain's logits and labels, from one forward pass over all domains."""
        x, _ = _concatenate(minibatches)
        logits = self._predict(x).chunk(len(minibatches))
        labels = [minibatch.y for minibatch in minibatches]
        return list(zip(logits, labels, strict=True))

    def _alignment_loss(
        self, minibatches: Sequence[Minibatch], distance: Callable[[Tensor, Tensor], Tensor]
    ) -> Tensor:
        """Return the mean risk plus the mean distance between the features of any two domains."""
        features = [self.body(minibatch.x) for minibatch in minibatches]
        risks = []
        for domain_features, minibatch in zip(features, minibatches, strict=True):
            risks.append(cross_entropy(self.head(domain_features), minibatch.y))
        distances = [distance(a, b) for a, b in combinations(features, 2)]
        return torch.stack(risks).mean() + self.hp["gamma"] * torch.stack(distances).mean()


def _concatenate(minibatches: Sequence[Minibatch]) -> Minibatch:
    x = torch.cat([minibatch.x for minibatch in minibatches])
    y = torch.cat([minibatch.y for minibatch in minibatches])
    return Minibatch(x, y)


def _coral_distance(a: Tensor, b: Tensor) -> Tensor:
    mean_distance = ((a.mean(0) - b.mean(0)) ** 2).mean()
    covariance_distance = ((a.T.cov() - b.T.cov()) ** 2).mean()
    return mean_distance + covariance_distance


def _mmd_distance(a: Tensor, b: Tensor) -> Tensor:
    return _mean_kernel(a, a) + _mean_kernel(b, b) - 2 * _mean_kernel(a, b)


def _mean_kernel(a: Tensor, b: Tensor) -> Tensor:
    """Return the sum of the Gaussian kernels, averaged over all pairs of a row from each matrix."""
    squared_distances = (a**2).sum(1)[:, None] + (b**2).sum(1) - 2 * a @ b.T
    squared_distances = squared_distances.clamp_min(1e-30)
    kernels = [torch.exp(-scale * squared_distances) for scale in MMD_KERNEL_SCALES]
    return torch.stack(kernels).sum(0).mean()
