"""Adam with coupled weight decay, on torch's fused kernel."""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.optim.adam import adam

Moments = tuple[Tensor, Tensor, Tensor]
"""A parameter's first and second moments, and its count of steps."""


class Adam:
    """Calls torch's functional form: its class imports the compiler, doubling each job's start."""

    def __init__(self, parameters: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        self.parameters, self.lr, self.weight_decay = list(parameters), lr, weight_decay
        self.reset()

    def reset(self) -> None:
        self.moments: list[Moments] = [
            (torch.zeros_like(p), torch.zeros_like(p), torch.zeros((), device=p.device))
            for p in self.parameters
        ]

    @torch.no_grad()
    def step(self) -> None:
        """Updates the parameters that have a gradient, and clears it."""
        used = [
            (p, p.grad, *moments)
            for p, moments in zip(self.parameters, self.moments, strict=True)
            if p.grad is not None
        ]
        parameters, gradients, first, second, steps = map(list, zip(*used, strict=True))
        adam(
            parameters, gradients, first, second, [], steps, fused=True, amsgrad=False,
            maximize=False, beta1=0.9, beta2=0.999, eps=1e-8, lr=self.lr,
            weight_decay=self.weight_decay,
        )  # fmt: skip
        for parameter in parameters:
            parameter.grad = None

    @torch.no_grad()
    def restore(self, saved: Iterable[Moments]) -> None:
        for moments, values in zip(self.moments, saved, strict=True):
            for moment, value in zip(moments, values, strict=True):
                moment.copy_(value)
