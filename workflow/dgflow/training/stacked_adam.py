"""Several trials' weights and Adam's moments, each kind in one tensor."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from dgflow.training.optimiser import EPSILON, Adam, fused_step


class StackedAdam:
    """The trials' own tensors become views of these, so each trial can still be used alone.

    Matrices lie transposed, in which form a CPU multiplies by them fastest.
    """

    def __init__(self, optimisers: Sequence[Adam], in_one_pass: bool) -> None:
        """`in_one_pass` suits a GPU. A CPU is faster with a fused kernel for each trial."""
        self.settings, self.in_one_pass = [each.settings for each in optimisers], in_one_pass
        by_parameter = zip(*(each.parameters for each in optimisers), strict=True)
        self.weights = [_joined(own).requires_grad_() for own in by_parameter]
        moments = list(zip(*(each.moments for each in optimisers), strict=True))
        self.first, self.second, self.counts = (
            [_joined([trial[kind] for trial in own]) for own in moments] for kind in range(3)
        )
        rates = self.weights[0].new_tensor([(each.lr, each.weight_decay) for each in self.settings])
        self.lr, self.weight_decay = rates.split(1, dim=1)
        kinds = [each.detach() for each in self.weights], self.first, self.second, self.counts
        self._trials = list(zip(*map(_by_trial, kinds), self.settings, strict=True))

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor]) -> None:
        gradients = [gradient.contiguous() for gradient in gradients]
        torch._foreach_add_(self.counts, 1)
        if self.in_one_pass:
            self._step_all(gradients)
        else:
            for own, (weights, *rest) in zip(_by_trial(gradients), self._trials, strict=True):
                fused_step(weights, own, *rest)

    def _step_all(self, gradients: list[Tensor]) -> None:
        (beta1, beta2), count = self.settings[0].betas, self.counts[0].to(self.lr)[:, None]
        # 1 − βⁿ, which would lose most of its digits if it were written so.
        share1, share2 = (-(count * math.log(beta)).expm1() for beta in (beta1, beta2))
        rate = self.lr / share1
        for tensors in zip(self.weights, gradients, self.first, self.second, strict=True):
            weights, gradient, first, second = (tensor.flatten(1) for tensor in tensors)
            gradient = gradient.addcmul(weights, self.weight_decay)
            first.lerp_(gradient, 1 - beta1)
            second.mul_(beta2).addcmul_(gradient, gradient, value=1 - beta2)
            weights.addcdiv_(first * rate, (second / share2).sqrt_().add_(EPSILON), value=-1)


def _joined(tensors: Sequence[Tensor]) -> Tensor:
    joined = torch.stack([tensor.detach().t() for tensor in tensors])
    for tensor, view in zip(tensors, joined.unbind(), strict=True):
        tensor.data = view.t()
    return joined


def _by_trial(stacked: Sequence[Tensor]) -> list[tuple[Tensor, ...]]:
    return list(zip(*(each.unbind() for each in stacked), strict=True))
