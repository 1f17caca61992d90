"""Trains several heads in one batched pass, with the algorithm's code as it is written for one."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.func import vmap

from dgflow.core.errors import DgflowError
from dgflow.training.batch import Batch, Layout, Network, State
from dgflow.training.examples import Features
from dgflow.training.lookahead import OWN, Lookahead, bit_table
from dgflow.training.replay import ByName, Replay
from dgflow.training.stacked_adam import StackedAdam
from dgflow.training.tape import NotStatic
from dgflow.training.trial import Trial


class Stack:
    """Pads each domain's block to the largest among the trials; padding weighs nothing."""

    def __init__(self, trials: Sequence[Trial], as_on_gpu: bool = False) -> None:
        first, like = trials[0], trials[0].anchor
        assert isinstance(first.examples, Features)
        self.trials, self.is_static = trials, first.algorithm.static
        self.x, self.labels = first.examples.x, first.examples.labels.to(like.device)
        blocks = np.max([trial.sampler.sizes for trial in trials], axis=0).tolist()
        layouts = [Layout.of(trial.sampler.sizes, blocks, trial.anchor) for trial in trials]
        self.layout = Layout(*map(torch.stack, zip(*layouts, strict=True)))
        fills = (self.layout.pooling > 0).cumsum(dim=1) - 1
        self.lookahead = Lookahead(trials, list(fills.cpu().numpy()))
        self.hp = {name: like.new_tensor([trial.hp[name] for trial in trials]) for name in first.hp}
        self.bits, self.kept_scale = bit_table(like), 1 / (1 - self.hp["dropout"].view(-1, 1, 1))
        states = [trial.keepers[0].state for trial in trials]
        self.state = {name: torch.stack([own[name] for own in states]) for name in states[0]}
        optimisers = [trial.network.optimiser for trial in trials]
        self.adam = StackedAdam(optimisers, in_one_pass=like.is_cuda or as_on_gpu)

    def steps(self, steps: range, interval: int) -> Iterator[Tensor]:
        """Takes each step when it is asked for its losses."""
        take = Replay(self._step, self.x.device) if self.is_static else self._step
        stretches = list(self.lookahead.stretches(steps, interval))
        draws = map(self.lookahead.draw, stretches)
        ahead = next(draws, {})
        for stretch in stretches:
            for index, step in enumerate(stretch):
                self._number = step
                try:
                    losses = take({name: values[index] for name, values in ahead.items()})
                except NotStatic as error:
                    fault = f"its loss cannot be replayed, as {error}. Drop STATIC_LOSS."
                    raise DgflowError(f"{self.trials[0].algorithm.name}: {fault}") from error
                if step == stretch[-1]:
                    # Before a checkpoint waits for the device, which is still at work.
                    ahead = next(draws, {})
                    self._hand_back_state()
                yield losses

    def _step(self, drawn: ByName) -> Tensor:
        step, rows = drawn["step"], drawn["rows"]
        own = {name: values for name, values in drawn.items() if name != "step"}
        own["x"] = self.x.index_select(0, rows.flatten()).unflatten(0, rows.shape)
        own["y"] = self.labels.take(rows)
        if "kept" in own:
            bits = self.bits.index_select(0, own["kept"].flatten().int()).view(*rows.shape, -1)
            own["kept"] = bits[..., : self.trials[0].network.width].mul_(self.kept_scale)
        losses, state = vmap(self._loss, in_dims=(0, 0, 0, 0, 0, None))(
            self.adam.weights,
            own,
            self.layout,
            self.hp,
            self.state,
            step if self.is_static else self._number,
        )
        self.adam.step(torch.autograd.grad(losses.sum(), self.adam.weights, materialize_grads=True))
        for name, values in state.items():
            # A graph reads the same memory each time.
            if self.is_static and name in self.state:
                self.state[name].copy_(values.detach())
            else:
                self.state[name] = values.detach().clone()
        return losses

    def _loss(
        self,
        weights: list[Tensor],
        own: ByName,
        layout: Layout,
        hp: ByName,
        state: State,
        step: Any,
    ) -> tuple[Tensor, State]:
        """As if of one trial."""
        first, (hidden_weight, hidden_bias, head_weight, head_bias) = self.trials[0], weights
        dtype = torch.bfloat16 if first.model.mixed_precision else hidden_weight.dtype

        def features(x: Tensor) -> Tensor:
            product = (x.to(dtype) @ hidden_weight.to(dtype)).to(hidden_bias.dtype)
            units = product.add_(hidden_bias).relu_()
            return units * own["kept"] if "kept" in own else units

        if "sources" in own:
            layout = layout.sampled(own["sources"], layout.anchor)
        draws = {name.removeprefix(OWN): own[name] for name in own if name.startswith(OWN)}
        batch = Batch(own["x"], own["y"], step, layout, draws, first.by_class)
        network = Network(features, head_weight.T, head_bias)
        return first.algorithm.own["loss"](network, batch, hp, state), state

    def _hand_back_state(self) -> None:
        for name, values in self.state.items():
            for trial, own in zip(self.trials, values.unbind(), strict=True):
                trial.keepers[0].state[name] = own
