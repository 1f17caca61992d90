"""Parameters together with the Adam optimiser that trains them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from dgflow.training.optimiser import Adam, AdamSettings

Tensors = list[Tensor]
"""Weights or gradients, with one tensor for each of `parameters()` and in that order."""


class Trainable:
    """The methods that the network and a `Learner` have in common."""

    optimiser: Adam

    def parameters(self) -> Tensors:
        """Return the tensors that are being trained."""
        return list(self.optimiser.parameters)

    def weights(self) -> Tensors:
        """Return a copy of the parameters as they are now."""
        return [parameter.detach().clone() for parameter in self.parameters()]

    @torch.no_grad()
    def assign(self, weights: Iterable[Tensor]) -> None:
        """Copy these weights into the parameters."""
        for parameter, values in zip(self.parameters(), weights, strict=True):
            parameter.copy_(values)

    def gradient(self, loss: Tensor, create_graph: bool = False) -> Tensors:
        """Return the gradient of a loss, without changing any parameter.

        Parameters
        ----------
        loss
            A scalar. Its graph is kept, so it can be differentiated again.
        create_graph
            Whether the gradient itself should be differentiable.

        Returns
        -------
        list of Tensor
            One tensor for each parameter, which is zero if the loss does not depend on it.
        """
        gradients = self._gradients_or_none(loss, create_graph)
        return [
            torch.zeros_like(parameter) if gradient is None else gradient
            for parameter, gradient in zip(self.parameters(), gradients, strict=True)
        ]

    def update(self, gradient: Iterable[Tensor]) -> None:
        """Take one step of Adam with this gradient."""
        self.optimiser.step(list(gradient))

    def descend(self, loss: Tensor) -> None:
        """Take one step of Adam on this loss. Only this object's parameters change."""
        self.optimiser.step(self._gradients_or_none(loss))

    def configure(self, **settings: Any) -> None:
        """Change Adam's `lr`, `weight_decay` or `betas`, and keep its moments."""
        self.optimiser.settings = self.optimiser.settings._replace(**settings)

    def state_dict(self) -> dict[str, Any]:
        """Return the weights and the optimiser's state, for a checkpoint."""
        weights = [parameter.detach() for parameter in self.parameters()]
        return {"weights": weights, **self.optimiser.state_dict()}

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        """Restore what `state_dict` returned."""
        self.assign(saved["weights"])
        self.optimiser.load_state_dict(saved)

    def _gradients_or_none(self, loss: Tensor, create_graph: bool = False) -> list[Tensor | None]:
        """Return each parameter's gradient, or None if it is frozen or the loss does not use it."""
        parameters = self.parameters()
        unfrozen = [parameter for parameter in parameters if parameter.requires_grad]
        gradients = torch.autograd.grad(
            loss, unfrozen, retain_graph=True, create_graph=create_graph, allow_unused=True
        )
        gradient_of = dict(zip(unfrozen, gradients, strict=True))
        return [gradient_of.get(parameter) for parameter in parameters]


class Learner(Trainable):
    """A module that an algorithm trains beside the network, with its own Adam.

    Make it in `before_training` and keep it in `state`, so that it is moved to the device and
    saved with checkpoints. Calling a learner calls its module.

    Parameters
    ----------
    module
        The module to train. A tensor or a list of tensors is also accepted.
    lr
        Adam's learning rate.
    weight_decay
        Adam's weight decay.
    betas
        The decay rates of Adam's two moments.

    Examples
    --------
    >>> critic = Learner(nn.Linear(4, 1), lr=1e-3)
    >>> critic.descend(critic(torch.ones(8, 4)).square().mean())
    """

    def __init__(
        self,
        module: nn.Module | Tensor | Sequence[Tensor],
        lr: float,
        weight_decay: float = 0.0,
        betas: tuple[float, float] = (0.9, 0.999),
    ) -> None:
        if isinstance(module, Tensor):
            module = [module]
        if not isinstance(module, nn.Module):
            module = nn.ParameterList(module)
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
    """Return the mean of `count` sets of weights, given the last set and the mean of the others.

    The tensors of `mean` are updated in place.
    """
    if mean is None or count == 1:
        return [tensor.detach().clone() for tensor in weights]
    return [old.lerp_(new, 1 / count) for old, new in zip(mean, weights, strict=True)]
