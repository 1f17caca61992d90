"""Several trials' weights and Adam's moments, each kind in one tensor."""

import math
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from dgflow.training.optimiser import EPSILON, Adam


class StackedAdam:
    """The trials' own tensors become views of these, so each trial can still be used alone.

    Matrices lie transposed, in which form a CPU multiplies by them fastest.
    """

    def __init__(self, optimisers: Sequence[Adam], in_one_pass: bool) -> None:
        """`in_one_pass` suits a GPU. A CPU is faster with a fused kernel for each trial."""
        self.optimisers, self.in_one_pass = optimisers, in_one_pass
        by_parameter = zip(*(each.parameters for each in optimisers), strict=True)
        self.weights = [_joined(own).requires_grad_() for own in by_parameter]
        self.moments = [
            [_joined(kind) for kind in zip(*own, strict=True)]
            for own in zip(*(each.moments for each in optimisers), strict=True)
        ]
        rates = self.weights[0].new_tensor([each.settings[:2] for each in optimisers])
        self.lr, self.weight_decay = rates.split(1, dim=1)

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor]) -> None:
        if self.in_one_pass:
            for weights, gradient, moments in zip(
                self.weights, gradients, self.moments, strict=True
            ):
                self._update(
                    *(each.flatten(1) for each in (weights, gradient, *moments[:2])), moments[2]
                )
            return
        by_trial = zip(*(_as_each_trial_has(gradient) for gradient in gradients), strict=True)
        for optimiser, own in zip(self.optimisers, by_trial, strict=True):
            optimiser.step(own)

    def _update(
        self, weights: Tensor, gradient: Tensor, first: Tensor, second: Tensor, count: Tensor
    ) -> None:
        beta1, beta2 = self.optimisers[0].settings.betas
        count = count.add_(1).to(weights)[:, None]
        # 1 − βⁿ, which would lose most of its digits if it were written so.
        share1, share2 = (-(count * math.log(beta)).expm1() for beta in (beta1, beta2))
        gradient = gradient.addcmul(weights, self.weight_decay)
        first.lerp_(gradient, 1 - beta1)
        second.mul_(beta2).addcmul_(gradient, gradient, value=1 - beta2)
        spread = (second / share2).sqrt_().add_(EPSILON)
        weights.addcdiv_(first * (self.lr / share1), spread, value=-1)


def _joined(tensors: Sequence[Tensor]) -> Tensor:
    joined = torch.stack([tensor.detach().t() for tensor in tensors])
    for tensor, view in zip(tensors, _as_each_trial_has(joined), strict=True):
        tensor.data = view
    return joined


def _as_each_trial_has(joined: Tensor) -> Iterable[Tensor]:
    return (joined.mT if joined.dim() == 3 else joined).unbind()
