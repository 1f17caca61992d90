"""One network in training, with its hyper-parameters, optimiser and random draws."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from itertools import tee
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from dgflow.training.batch import Batch, Layout, Network, State
from dgflow.training.optimiser import Adam
from dgflow.training.sampling import Rows, Sampler
from dgflow.training.search import Hyperparameters, Space

Request = tuple[Rows, int | None]
"""Rows to load, and a seed for their augmentation; None for no augmentation."""


class Examples(Protocol):
    labels: Tensor
    rows_per_evaluation: int

    def load(self, requests: Iterable[Request]) -> Iterator[Tensor]: ...


@dataclass
class Features:
    """Examples that are vectors, already on the device."""

    x: Tensor
    labels: Tensor
    rows_per_evaluation: int = 1024

    def load(self, requests: Iterable[Request]) -> Iterator[Tensor]:
        for rows, _ in requests:
            yield self.x.index_select(0, torch.from_numpy(rows).to(self.x.device))


@dataclass(frozen=True)
class Algorithm:
    loss: Callable[[Network, Batch, Hyperparameters, State], Tensor]
    search: Space
    draw: Callable[[np.random.Generator, int, Hyperparameters], Mapping[str, Any]] | None
    stackable: bool

    @classmethod
    def of(cls, module: Any) -> "Algorithm":
        search, stackable = getattr(module, "SEARCH", {}), getattr(module, "STACKABLE", False)
        return cls(module.loss, search, getattr(module, "draw", None), stackable)


class Classifier(nn.Module):
    """Always in evaluation mode, which freezes batch-norm statistics; `Trial` applies dropout."""

    def __init__(
        self, body: nn.Module, width: int, classes: int, mixed_precision: bool = False
    ) -> None:
        super().__init__()
        self.body, self.head = body, nn.Linear(width, classes)
        self.mixed_precision = mixed_precision
        self.eval()

    def forward(self, x: Tensor) -> Tensor:
        """The features."""
        precision: AbstractContextManager[Any] = (
            torch.autocast(x.device.type, torch.bfloat16) if self.mixed_precision else nullcontext()
        )
        with precision:
            return self.body(x).to(self.head.weight.dtype)


def two_layer_network(inputs: int, hidden: int, classes: int) -> Classifier:
    return Classifier(nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU()), hidden, classes)


@dataclass
class Trial:
    """Its draws at each step depend only on `seed` and the step, so it can stop and resume."""

    algorithm: Algorithm
    hp: Hyperparameters
    model: Classifier
    sampler: Sampler
    anchor: Tensor
    seed: int
    by_class: bool = False
    state: State = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.anchor = (self.anchor / self.anchor.sum()).to(self.model.head.weight)
        self.optimiser = Adam(self.model.parameters(), self.hp["lr"], self.hp["weight_decay"])

    def batches(
        self, examples: Examples, steps: range
    ) -> Iterator[tuple[Batch, np.random.Generator]]:
        """Each step's batch, and the generator for that step's dropout."""
        sizes = self.sampler.sizes
        layout = Layout.of(sizes, sizes, self.anchor)
        generators = (np.random.default_rng([self.seed, step]) for step in steps)
        ahead, behind = tee(
            (rng, self.sampler.draw(rng), int(rng.integers(2**62))) for rng in generators
        )
        inputs = examples.load((picked.rows, seed) for _, picked, seed in ahead)
        for step, x, (rng, picked, _) in zip(steps, inputs, behind, strict=True):
            if picked.sizes != sizes:
                sizes, layout = picked.sizes, Layout.of(picked.sizes, picked.sizes, self.anchor)
            if picked.sources is not None:
                layout = layout.sampled(picked.sources, self.anchor)
            draw = self.algorithm.draw
            drawn = draw(rng, len(sizes), self.hp) if draw else {}
            draws = {name: self._tensor(values) for name, values in drawn.items()}
            y = examples.labels[torch.from_numpy(picked.rows)].to(x.device)
            yield Batch(x, y, step, layout, draws, self.by_class), rng

    def dropout_mask(self, rng: np.random.Generator, rows: int) -> Tensor:
        kept = rng.random((rows, self.model.head.in_features), np.float32) >= self.hp["dropout"]
        return self._tensor(kept * np.float32(1 / (1 - self.hp["dropout"])))

    def loss(self, batch: Batch, rng: np.random.Generator) -> Tensor:
        def features(x: Tensor) -> Tensor:
            return (
                self.model(x) * self.dropout_mask(rng, len(x))
                if self.hp["dropout"]
                else self.model(x)
            )

        head = self.model.head
        return self.algorithm.loss(
            Network(features, head.weight, head.bias), batch, self.hp, self.state
        )

    @torch.no_grad()
    def logits(self, examples: Examples, rows: Rows) -> Tensor:
        size = examples.rows_per_evaluation
        blocks = examples.load(
            (rows[start : start + size], None) for start in range(0, len(rows), size)
        )
        return torch.cat([self.model.head(self.model(x)) for x in blocks]).cpu()

    def snapshot(self) -> dict[str, Any]:
        return {
            "model": self.model.state_dict(),
            "optimiser": self.optimiser.moments,
            "state": self.state,
        }

    def restore(self, snapshot: Mapping[str, Any]) -> None:
        self.model.load_state_dict(snapshot["model"])
        self.optimiser.restore(snapshot["optimiser"])
        self.state = {
            name: value.to(self.anchor.device) for name, value in snapshot["state"].items()
        }

    def _tensor(self, values: Any) -> Tensor:
        tensor = torch.as_tensor(values)
        return (
            tensor.to(self.anchor) if tensor.is_floating_point() else tensor.to(self.anchor.device)
        )
