"""Parameters with their Adam: the network's, or those that an algorithm owns."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from dgflow.training.optimiser import Adam, AdamSettings

Tensors = list[Tensor]
"""Weights or gradients: one for each of `parameters()`, in that order."""


class Trainable:
    optimiser: Adam

    def parameters(self) -> Tensors:
        return list(self.optimiser.parameters)

    def weights(self) -> Tensors:
        """A copy of the parameters as they are now."""
        return [parameter.detach().clone() for parameter in self.parameters()]

    @torch.no_grad()
    def assign(self, weights: Iterable[Tensor]) -> None:
        for parameter, values in zip(self.parameters(), weights, strict=True):
            parameter.copy_(values)

    def gradient(self, loss: Tensor, create_graph: bool = False) -> Tensors:
        """Zero where the loss does not depend on a parameter. The loss can be used again."""
        pairs = zip(self.parameters(), self._gradient(loss, create_graph), strict=True)
        return [torch.zeros_like(p) if found is None else found for p, found in pairs]

    def update(self, gradient: Iterable[Tensor]) -> None:
        """One step of Adam."""
        self.optimiser.step(list(gradient))

    def descend(self, loss: Tensor) -> None:
        """One step of Adam on this loss, which changes no other parameters."""
        self.optimiser.step(self._gradient(loss))

    def configure(self, **settings: Any) -> None:
        """Changes Adam's `lr`, `weight_decay` or `betas`, and keeps its moments."""
        self.optimiser.settings = self.optimiser.settings._replace(**settings)

    def state_dict(self) -> dict[str, Any]:
        return {"weights": [p.detach() for p in self.parameters()], **self.optimiser.state_dict()}

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        self.assign(saved["weights"])
        self.optimiser.load_state_dict(saved)

    def _gradient(self, loss: Tensor, create_graph: bool = False) -> list[Tensor | None]:
        free = [parameter for parameter in self.parameters() if parameter.requires_grad]
        grad = partial(torch.autograd.grad, retain_graph=True, allow_unused=True)
        found = iter(grad(loss, free, create_graph=create_graph))
        return [next(found) if p.requires_grad else None for p in self.parameters()]


class Learner(Trainable):
    """A module, or bare tensors, that an algorithm trains beside the network."""

    def __init__(
        self,
        module: nn.Module | Tensor | Sequence[Tensor],
        lr: float,
        weight_decay: float = 0.0,
        betas: tuple[float, float] = (0.9, 0.999),
    ) -> None:
        if not isinstance(module, nn.Module):
            module = nn.ParameterList([module] if isinstance(module, Tensor) else module)
        self.module = module
        self.optimiser = Adam(module.parameters(), AdamSettings(lr, weight_decay, betas))

    def __call__(self, *inputs: Any, **options: Any) -> Any:
        return self.module(*inputs, **options)

    def state_dict(self) -> dict[str, Any]:
        return {"module": self.module.state_dict(), **self.optimiser.state_dict()}

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        self.module.load_state_dict(saved["module"])
        self.optimiser.load_state_dict(saved)


@torch.no_grad()
def running_mean(mean: Tensors | None, weights: Tensors, count: int) -> Tensors:
    """Adds the `count`-th weights to the mean of those before them, in place."""
    if mean is None or count == 1:
        return [each.detach().clone() for each in weights]
    return [old.lerp_(new, 1 / count) for old, new in zip(mean, weights, strict=True)]
