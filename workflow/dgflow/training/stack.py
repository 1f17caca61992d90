"""Computes several trials' losses in one batched pass, with the same algorithm code."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.func import functional_call, vmap

from dgflow.training.batch import Batch, Layout, Network, State
from dgflow.training.sampling import SubsetSampler
from dgflow.training.trial import Trial, apply_gradients

ByName = dict[str, Tensor]


class Stack:
    """Pads each domain's block to the largest among the trials; padding weighs nothing."""

    def __init__(self, trials: Sequence[Trial]) -> None:
        self.trials, like = trials, trials[0].anchor
        sizes = [trial.sampler.sizes for trial in trials]
        blocks = np.max(sizes, axis=0).tolist()
        layouts = [
            Layout.of(own, blocks, trial.anchor) for own, trial in zip(sizes, trials, strict=True)
        ]
        self.layout = Layout(*map(torch.stack, zip(*layouts, strict=True)))
        # For each padded row, the row of the trial's own batch that fills it.
        self.fill = [(layout.pooling > 0).cumsum(0) - 1 for layout in layouts]
        self.hp = {
            name: like.new_tensor([trial.hp[name] for trial in trials]) for name in trials[0].hp
        }
        self.has_dropout = any(trial.hp["dropout"] for trial in trials)

    def step(self, drawn: Sequence[tuple[Batch, np.random.Generator]]) -> Tensor:
        losses = self._losses(drawn)
        losses.sum().backward()
        for trial in self.trials:
            apply_gradients(trial.network)
        return losses

    def _losses(self, drawn: Sequence[tuple[Batch, np.random.Generator]]) -> Tensor:
        trials, first = self.trials, drawn[0][0]
        padded = []
        for trial, fill, (batch, rng) in zip(trials, self.fill, drawn, strict=True):
            rows = {"x": batch.x, "y": batch.y}
            if self.has_dropout:
                rows["mask"] = trial.dropout_mask(rng, len(batch.y))
            padded.append({name: values[fill] for name, values in rows.items()})

        def one(
            weights: ByName,
            rows: ByName,
            layout: Layout,
            draws: ByName,
            hp: ByName,
            state: State,
        ) -> tuple[Tensor, State]:
            def features(x: Tensor) -> Tensor:
                return functional_call(trials[0].model, weights, (x,)) * rows.get("mask", 1)

            network = Network(features, weights["head.weight"], weights["head.bias"])
            batch = replace(first, x=rows["x"], y=rows["y"], layout=layout, draws=draws)
            return trials[0].algorithm.own["loss"](network, batch, hp, state), state

        layout = self.layout
        if isinstance(trials[0].sampler, SubsetSampler):
            own = [batch.layout for batch, _ in drawn]
            layout = layout._replace(
                anchor=torch.stack([each.anchor for each in own]),
                sources=torch.stack([each.sources for each in own]),
            )
        losses, states = vmap(one)(
            _stacked([dict(trial.model.named_parameters()) for trial in trials]),
            _stacked(padded),
            layout,
            _stacked([dict(batch.draws) for batch, _ in drawn]),
            self.hp,
            _stacked([trial.keepers[0].state for trial in trials]),
        )
        for index, trial in enumerate(trials):
            trial.keepers[0].state = {name: values[index] for name, values in states.items()}
        return losses


def _stacked(each: Sequence[ByName]) -> ByName:
    return {name: torch.stack([tensors[name] for tensors in each]) for name in each[0]}
