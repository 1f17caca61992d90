"""Adam with coupled weight decay, on torch's fused kernel."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor

EPSILON = 1e-8

Moments = tuple[Tensor, Tensor, Tensor]
"""A parameter's first and second moments, and its count of steps."""


class AdamSettings(NamedTuple):
    lr: float
    weight_decay: float = 0.0
    betas: tuple[float, float] = (0.9, 0.999)


class Adam:
    def __init__(self, parameters: Iterable[Tensor], settings: AdamSettings) -> None:
        self.parameters, self.settings, self.updates = list(parameters), settings, 0

    @cached_property
    def moments(self) -> list[Moments]:
        """Made on first use, since a look-ahead copy may never need them."""
        return [
            (torch.zeros_like(p), torch.zeros_like(p), torch.zeros((), device=p.device))
            for p in self.parameters
        ]

    def clear(self) -> None:
        """Forgets its moments; in place, as a stack may share them."""
        for moments in self.moments:
            for moment in moments:
                moment.zero_()

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor | None]) -> None:
        """Updates the parameters that have a gradient, and are not frozen."""
        self.updates += 1
        used = [
            (p, _laid_out_like(p, gradient), *moments)
            for p, gradient, moments in zip(self.parameters, gradients, self.moments, strict=True)
            if gradient is not None and p.requires_grad
        ]
        if not used:
            return
        parameters, gradients, first, second, steps = map(list, zip(*used, strict=True))
        torch._foreach_add_(steps, 1)
        fused_step(parameters, gradients, first, second, steps, self.settings)
        # The fused kernel does not tell autograd, which would go on using a graph of old weights.
        torch.autograd.graph.increment_version(parameters)

    def state_dict(self) -> dict[str, Any]:
        lr, weight_decay, betas = self.settings
        settings = float(lr), float(weight_decay), tuple(map(float, betas))
        return {"optimiser": self.moments, "settings": settings, "updates": self.updates}

    @torch.no_grad()
    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        """A checkpoint of dgflow 0.1 has the moments alone."""
        self.settings = AdamSettings(*saved.get("settings", self.settings))
        self.updates = saved.get("updates", 0)
        self.clear()
        for moments, values in zip(
            self.moments, saved["optimiser"], strict=bool(saved["optimiser"])
        ):
            for moment, value in zip(moments, values, strict=True):
                moment.copy_(value)


def fused_step(
    parameters: Sequence[Tensor],
    gradients: Sequence[Tensor],
    first: Sequence[Tensor],
    second: Sequence[Tensor],
    steps: Sequence[Tensor],
    settings: AdamSettings,
) -> None:
    """The kernel itself: torch's class imports the compiler, which doubles each job's start."""
    lr, weight_decay, (beta1, beta2) = settings
    torch._fused_adam_(
        tuple(parameters), tuple(gradients), tuple(first), tuple(second), [], tuple(steps),
        amsgrad=False, maximize=False, beta1=beta1, beta2=beta2, eps=EPSILON, lr=lr,
        weight_decay=weight_decay,
    )  # fmt: skip


def _laid_out_like(parameter: Tensor, gradient: Tensor) -> Tensor:
    """The fused kernel pairs their memory, whatever their shapes and strides."""
    if gradient.shape != parameter.shape:
        shapes = f"{tuple(gradient.shape)} for a parameter of {tuple(parameter.shape)}"
        raise ValueError(f"a gradient has the shape {shapes}")
    is_alike = gradient.stride() == parameter.stride() and gradient.dtype == parameter.dtype
    return gradient if is_alike else torch.empty_like(parameter).copy_(gradient)
