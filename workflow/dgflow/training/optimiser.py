"""Adam with coupled weight decay, for one network and for a stack of networks.

This calls torch's fused kernel directly. `torch.optim.Adam` would import torch's compiler, which
doubles the time that a job takes to start.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor

EPSILON = 1e-8


class AdamSettings(NamedTuple):
    """Adam's hyperparameters, named as in `torch.optim.Adam`."""

    lr: float
    weight_decay: float = 0.0
    betas: tuple[float, float] = (0.9, 0.999)


class Moments(NamedTuple):
    """Adam's state for one parameter."""

    first: Tensor
    second: Tensor
    steps: Tensor


class Adam:
    """The optimiser of one network or learner.

    Attributes
    ----------
    parameters
        The tensors that it updates.
    settings
        Its hyperparameters, which may be replaced between steps.
    updates
        How many times `step` has been called.
    """

    def __init__(self, parameters: Iterable[Tensor], settings: AdamSettings) -> None:
        self.parameters = list(parameters)
        self.settings = settings
        self.updates = 0

    @cached_property
    def moments(self) -> list[Moments]:
        """Each parameter's state. It is made on first use, as many copies never take a step."""
        return [
            Moments(
                first=torch.zeros_like(parameter),
                second=torch.zeros_like(parameter),
                steps=torch.zeros((), device=parameter.device),
            )
            for parameter in self.parameters
        ]

    def clear(self) -> None:
        """Reset the moments to zero. This is done in place, because a stack may share them."""
        for moments in self.moments:
            for tensor in moments:
                tensor.zero_()

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor | None]) -> None:
        """Update the parameters that have a gradient and are not frozen."""
        self.updates += 1
        used_parameters = []
        used_gradients = []
        used_moments = []
        for parameter, gradient, moments in zip(
            self.parameters, gradients, self.moments, strict=True
        ):
            if gradient is not None and parameter.requires_grad:
                used_parameters.append(parameter)
                used_gradients.append(_with_layout_of(parameter, gradient))
                used_moments.append(moments)
        if not used_parameters:
            return
        torch._foreach_add_([moments.steps for moments in used_moments], 1)
        fused_step(used_parameters, used_gradients, used_moments, self.settings)
        # The fused kernel does not tell autograd that the weights have changed. Without this, a
        # graph from before the update would silently give wrong gradients.
        torch.autograd.graph.increment_version(used_parameters)

    def state_dict(self) -> dict[str, Any]:
        """Return the optimiser's state as tensors and built-in types, for a checkpoint."""
        lr, weight_decay, betas = self.settings
        return {
            "optimiser": [tuple(moments) for moments in self.moments],
            "settings": (float(lr), float(weight_decay), tuple(float(beta) for beta in betas)),
            "updates": self.updates,
        }

    @torch.no_grad()
    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        """Restore what `state_dict` returned.

        If the settings are None, the current ones are kept. An empty list of moments means zeros.
        """
        if saved["settings"] is not None:
            self.settings = AdamSettings(*saved["settings"])
        self.updates = saved["updates"]
        if not saved["optimiser"]:
            self.clear()
            return
        for moments, saved_moments in zip(self.moments, saved["optimiser"], strict=True):
            for tensor, saved_tensor in zip(moments, saved_moments, strict=True):
                tensor.copy_(saved_tensor)


class StackedAdam:
    """Holds several trials' weights and moments in shared tensors, and updates them together.

    Each stacked tensor has the trials along its first axis. The trials' own tensors become views
    of the stacked ones, so a trial can still be evaluated and saved alone. Matrices are stored
    transposed, because a CPU multiplies by them fastest in that form.

    Parameters
    ----------
    optimisers
        Each trial's optimiser.
    batched_update
        Whether to update all trials with batched operations, which is faster on a GPU. Otherwise
        the fused kernel runs once for each trial, which is faster on a CPU.
    """

    def __init__(self, optimisers: Sequence[Adam], batched_update: bool) -> None:
        self._batched_update = batched_update
        self._settings = [optimiser.settings for optimiser in optimisers]

        self.weights: list[Tensor] = []
        self._moments: list[Moments] = []
        for index in range(len(optimisers[0].parameters)):
            parameters = [optimiser.parameters[index] for optimiser in optimisers]
            self.weights.append(_stack_and_share(parameters).requires_grad_())
            trial_moments = [optimiser.moments[index] for optimiser in optimisers]
            stacked_moments = Moments(
                first=_stack_and_share([moments.first for moments in trial_moments]),
                second=_stack_and_share([moments.second for moments in trial_moments]),
                steps=_stack_and_share([moments.steps for moments in trial_moments]),
            )
            self._moments.append(stacked_moments)

        # The batched update needs the settings as columns, with a row for each trial.
        new_tensor = self.weights[0].new_tensor
        self._lr = new_tensor([[settings.lr] for settings in self._settings])
        self._weight_decay = new_tensor([[settings.weight_decay] for settings in self._settings])

        # The fused kernel needs each trial's slices. They are taken once, and not at every step.
        trials = range(len(optimisers))
        self._trial_weights = [
            [weights.detach()[trial] for weights in self.weights] for trial in trials
        ]
        self._trial_moments = [
            [
                Moments(first[trial], second[trial], steps[trial])
                for first, second, steps in self._moments
            ]
            for trial in trials
        ]

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor]) -> None:
        """Update every trial, given a stacked gradient for each of `weights`."""
        gradients = [gradient.contiguous() for gradient in gradients]
        torch._foreach_add_([moments.steps for moments in self._moments], 1)
        if self._batched_update:
            self._batched_step(gradients)
            return
        for trial, settings in enumerate(self._settings):
            trial_gradients = [gradient[trial] for gradient in gradients]
            fused_step(
                self._trial_weights[trial], trial_gradients, self._trial_moments[trial], settings
            )

    def _batched_step(self, gradients: list[Tensor]) -> None:
        """Apply Adam's formula to all the trials at once."""
        beta1, beta2 = self._settings[0].betas
        steps = self._moments[0].steps.to(self._lr)[:, None]
        # These are 1 - beta**steps, which would lose most of its digits if written that way.
        bias_correction1 = -(steps * math.log(beta1)).expm1()
        bias_correction2 = -(steps * math.log(beta2)).expm1()
        step_size = self._lr / bias_correction1
        for stacked, gradient, moments in zip(self.weights, gradients, self._moments, strict=True):
            weights = stacked.flatten(1)
            first = moments.first.flatten(1)
            second = moments.second.flatten(1)
            decayed = gradient.flatten(1).addcmul(weights, self._weight_decay)
            first.lerp_(decayed, 1 - beta1)
            second.mul_(beta2).addcmul_(decayed, decayed, value=1 - beta2)
            denominator = (second / bias_correction2).sqrt_().add_(EPSILON)
            weights.addcdiv_(first * step_size, denominator, value=-1)


def fused_step(
    parameters: Sequence[Tensor],
    gradients: Sequence[Tensor],
    parameter_moments: Sequence[Moments],
    settings: AdamSettings,
) -> None:
    """Run torch's fused Adam kernel. The caller must already have counted the step."""
    beta1, beta2 = settings.betas
    torch._fused_adam_(
        list(parameters),
        list(gradients),
        exp_avgs=[moments.first for moments in parameter_moments],
        exp_avg_sqs=[moments.second for moments in parameter_moments],
        max_exp_avg_sqs=[],
        state_steps=[moments.steps for moments in parameter_moments],
        lr=settings.lr,
        beta1=beta1,
        beta2=beta2,
        weight_decay=settings.weight_decay,
        eps=EPSILON,
        amsgrad=False,
        maximize=False,
    )


def _with_layout_of(parameter: Tensor, gradient: Tensor) -> Tensor:
    """Return the gradient with the parameter's strides and dtype.

    The fused kernel pairs elements by their place in memory, and ignores shapes and strides.
    """
    if gradient.shape != parameter.shape:
        raise ValueError(
            f"a gradient has the shape {tuple(gradient.shape)} "
            f"for a parameter of {tuple(parameter.shape)}"
        )
    if gradient.stride() == parameter.stride() and gradient.dtype == parameter.dtype:
        return gradient
    return torch.empty_like(parameter).copy_(gradient)


def _stack_and_share(tensors: Sequence[Tensor]) -> Tensor:
    """Stack the tensors' transposes, and turn each tensor into a view of the result."""
    stacked = torch.stack([tensor.detach().t() for tensor in tensors])
    for tensor, view in zip(tensors, stacked.unbind(), strict=True):
        tensor.data = view.t()
    return stacked
