"""Trains several two-layer networks in one batched pass.

The algorithm's `loss` is written for one trial, and `torch.vmap` runs it for all of them.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.func import vmap

from dgflow.core.errors import DgflowError
from dgflow.training.batch import Batch, Layout, Network, State
from dgflow.training.class_guard import guard_against_classes
from dgflow.training.examples import Features
from dgflow.training.optimiser import StackedAdam
from dgflow.training.replay import NamedTensors, Replay
from dgflow.training.stack_draws import HOOK_PREFIX, StackDraws
from dgflow.training.tape import AllocationCounter, NotStaticError
from dgflow.training.trial import Trial

# A trial has its weights, their initial values and two moments, and Adam's update makes five more.
COPIES_OF_THE_WEIGHTS = 9


class Stack:
    """Several trials of one algorithm, which take their steps together.

    Every stacked tensor has the trials along its first axis. Trials may have different batch
    sizes, so each domain's block of rows is padded to the largest among them.

    Parameters
    ----------
    trials
        Trials that share an algorithm and a dataset, and for which `can_be_stacked` is true.
    as_on_gpu
        Whether to use the GPU's form of Adam on a CPU too, so that tests can check it.
    """

    def __init__(self, trials: Sequence[Trial], as_on_gpu: bool = False) -> None:
        first = trials[0]
        assert isinstance(first.examples, Features)
        self._trials = trials
        self._algorithm = first.algorithm
        self._x = first.examples.x
        self._labels = first.examples.labels.to(first.device)
        self._step_number = 0

        self._layout = _stacked_layout(trials)
        # A padding row repeats the last real row before it.
        is_example = self._layout.pooling > 0
        padding_indices = is_example.cumsum(dim=1) - 1
        self._draws = StackDraws(trials, list(padding_indices.cpu().numpy()))

        self._hp = {}
        for name in first.hp:
            self._hp[name] = first.anchor.new_tensor([trial.hp[name] for trial in trials])
        trial_numbers = [trial.info.number for trial in trials]
        self._trial_numbers = first.as_tensor(np.array(trial_numbers))
        self._terms: NamedTensors = {}
        self._state: State = {}
        for name in first.state:
            self._share_state(name, torch.stack([trial.state[name] for trial in trials]))

        optimisers = [trial.network.optimiser for trial in trials]
        on_gpu = first.device.type == "cuda"
        self.adam = StackedAdam(optimisers, batched_update=on_gpu or as_on_gpu)

    def steps(self, steps: range, interval: int) -> Iterator[Tensor]:
        """Take the steps one at a time, and yield the trials' losses after each.

        Random draws are made in advance, but never beyond the next multiple of `interval`.
        """
        take_step: Callable[[NamedTensors], Tensor] = self._take_step
        if self._algorithm.static:
            take_step = Replay(self._take_step, self._x.device)

        chunks = self._draws.chunks(steps, interval)
        draws_by_chunk = (self._draws.draw(chunk) for chunk in chunks)
        chunk_draws = next(draws_by_chunk, {})
        for chunk in chunks:
            for index, step in enumerate(chunk):
                self._step_number = step
                step_draws = {name: values[index] for name, values in chunk_draws.items()}
                try:
                    losses = take_step(step_draws)
                except NotStaticError as error:
                    raise DgflowError(
                        f"{self._algorithm.name}: its loss cannot be replayed, because {error}. "
                        "Remove STATIC_LOSS from its file."
                    ) from error
                if step == chunk[-1]:
                    # Draw the next chunk now, while a GPU is still working through this one.
                    chunk_draws = next(draws_by_chunk, {})
                yield losses

    def measure_bytes(self) -> int:
        """Return the most memory that a step takes, from a dry run that changes no trial."""
        draws = {name: values[0] for name, values in self._draws.draw(range(1)).items()}
        state = {name: values.clone() for name, values in self._state.items()}
        with AllocationCounter() as counter:
            self._differentiate(draws, state)
        weights_bytes = sum(weights.nbytes for weights in self.adam.weights)
        return counter.total_bytes + COPIES_OF_THE_WEIGHTS * weights_bytes

    def _take_step(self, draws: NamedTensors) -> Tensor:
        """Compute every trial's loss, update the weights, and return the losses."""
        losses, gradients, state, terms = self._differentiate(draws, self._state)
        self.adam.step(gradients)
        self._store_state(state)
        self._store_terms(terms)
        return losses

    def _differentiate(
        self, draws: NamedTensors, state: State
    ) -> tuple[Tensor, Sequence[Tensor], State, NamedTensors]:
        """Return the trials' losses, stacked gradients, new state and logged terms."""
        inputs = dict(draws)
        step_tensor = inputs.pop("step")
        rows = inputs.pop("rows")
        inputs["x"] = self._x.index_select(0, rows.flatten()).unflatten(0, rows.shape)
        inputs["y"] = self._labels.take(rows)
        inputs["trial_number"] = self._trial_numbers
        if "packed_mask" in inputs:
            inputs["dropout_factors"] = self._draws.dropout_factors(inputs.pop("packed_mask"))

        # A replay would not see a Python number change, so a static loss gets a tensor.
        step = step_tensor if self._algorithm.static else self._step_number
        stacked_loss = vmap(self._loss_of_one_trial, in_dims=(0, 0, 0, 0, 0, None))
        weights = self.adam.weights
        losses, state, terms = stacked_loss(weights, inputs, self._layout, self._hp, state, step)

        gradients = torch.autograd.grad(losses.sum(), weights, materialize_grads=True)
        return losses, gradients, state, terms

    def _loss_of_one_trial(
        self,
        weights: list[Tensor],
        inputs: NamedTensors,
        layout: Layout,
        hp: NamedTensors,
        state: State,
        step: Any,
    ) -> tuple[Tensor, State, NamedTensors]:
        """Return one trial's loss, new state and logged terms. `vmap` hides the axis of trials."""
        first = self._trials[0]
        # The matrices are stored transposed: see `StackedAdam`.
        hidden_weight, hidden_bias, head_weight, head_bias = weights
        product_dtype = torch.bfloat16 if first.model.mixed_precision else hidden_weight.dtype

        def features(x: Tensor) -> Tensor:
            product = x.to(product_dtype) @ hidden_weight.to(product_dtype)
            hidden = product.to(hidden_bias.dtype).add_(hidden_bias).relu_()
            if "dropout_factors" in inputs:
                return hidden * inputs["dropout_factors"]
            return hidden

        if "sources" in inputs:
            layout = layout.sampled(inputs["sources"], layout.anchor)
        hook_draws = {
            name.removeprefix(HOOK_PREFIX): values
            for name, values in inputs.items()
            if name.startswith(HOOK_PREFIX)
        }
        batch = Batch(inputs["x"], inputs["y"], step, layout, hook_draws, first.by_class)
        # As with `hp`, what is a number for a single trial is a scalar tensor in a stack.
        trial_number: Any = inputs["trial_number"]
        trial_info = replace(first.info, number=trial_number)
        network = Network(features, head_weight.T, head_bias, trial=trial_info)
        with guard_against_classes(self._algorithm, network, batch):
            loss = self._algorithm.main_hooks["loss"](network, batch, hp, state)
        terms = {
            name: value if isinstance(value, Tensor) else head_bias.new_full((), value)
            for name, value in network.logged.items()
        }
        return loss, state, terms

    def _store_terms(self, terms: NamedTensors) -> None:
        """Keep the logged terms in memory that a replay also writes, and that the trials view."""
        if terms.keys() == self._terms.keys():
            for name, values in terms.items():
                self._terms[name].copy_(values)
            return
        self._terms = {name: values.clone() for name, values in terms.items()}
        for index, trial in enumerate(self._trials):
            trial.stacked_terms = {name: values[index] for name, values in self._terms.items()}

    def _store_state(self, state: State) -> None:
        for name, values in state.items():
            if self._algorithm.static and name in self._state:
                # A replay always reads the same memory, so the state must change in place.
                self._state[name].copy_(values.detach())
            else:
                self._share_state(name, values.detach().clone())

    def _share_state(self, name: str, stacked_values: Tensor) -> None:
        """Keep an entry of the state, and give each trial a view of its own part."""
        self._state[name] = stacked_values
        for trial, values in zip(self._trials, stacked_values.unbind(), strict=True):
            trial.state[name] = values


def _stacked_layout(trials: Sequence[Trial]) -> Layout:
    """Pad the trials' layouts to the same size, and stack each of their fields."""
    padded_sizes = np.max([trial.sampler.sizes for trial in trials], axis=0).tolist()
    layouts = [Layout.of(trial.sampler.sizes, padded_sizes, trial.anchor) for trial in trials]
    stacked_fields = [torch.stack(field) for field in zip(*layouts, strict=True)]
    return Layout(*stacked_fields)
