"""One network in training, with its hyper-parameters, its algorithm's state and its draws."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import tee
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dgflow.core.errors import DgflowError
from dgflow.core.transfer import sent_to
from dgflow.training.algorithm import Algorithm
from dgflow.training.batch import Batch, Layout
from dgflow.training.examples import Examples, Sources, plain_blocks
from dgflow.training.hooks import Validation
from dgflow.training.learner import Trainable
from dgflow.training.network import Classifier, LiveNetwork, TwoLayers
from dgflow.training.optimiser import AdamSettings
from dgflow.training.sampling import Draw, Rows, Sampler
from dgflow.training.search import Hyperparameters
from dgflow.training.state import Keeper, generator_states, restore_generators


@dataclass(eq=False)
class Trial:
    """Its draws at each step depend only on `seed` and the step, so it can stop and resume."""

    algorithm: Algorithm
    hp: Hyperparameters
    model: Classifier
    examples: Examples
    sampler: Sampler
    anchor: Tensor
    seed: int
    by_class: bool = False

    def __post_init__(self) -> None:
        head, name = self.model.head, self.algorithm.name
        self.anchor = (self.anchor / self.anchor.sum()).to(head.weight)
        self._rng: np.random.Generator | None = None
        settings = AdamSettings(self.hp["lr"], self.hp["weight_decay"])
        self.network = LiveNetwork.of(self.model, settings, self._dropped_out)
        self.keepers = [Keeper(name) for _ in self.algorithm.parts]
        self.call("before_training", Sources(self.examples, self.sampler.pools, head.out_features))
        for keeper in self.keepers:
            keeper.settle(head.weight)
        self._generators = generator_states(self.anchor.device)

    @contextmanager
    def own_generators(self) -> Iterator[None]:
        """The global ones go on from where this trial left them, whatever has drawn since."""
        restore_generators(self._generators, self.anchor.device)
        yield
        self._generators = generator_states(self.anchor.device)

    def call(self, hook: str, *given: object) -> list[Any]:
        """Calls it in each file that has it, with that file's own state."""
        parts = zip(self.algorithm.parts, self.keepers, strict=True)
        return [
            hooks[hook](self.network, *given, self.hp, keeper.state)
            for hooks, keeper in parts
            if hook in hooks
        ]

    @property
    def can_be_stacked(self) -> bool:
        is_head = isinstance(self.model, TwoLayers)
        return self.algorithm.stackable and is_head and self.sampler.has_fixed_sizes

    def pick(self, step: int) -> tuple[np.random.Generator, Draw, int]:
        """The generator for a step's further draws, its rows, and their augmentation's seed."""
        rng = np.random.default_rng([self.seed, step])
        return rng, self.sampler.draw(rng), int(rng.integers(2**62))

    def own_draws(self, rng: np.random.Generator, domains: int) -> Mapping[str, Any]:
        draw = self.algorithm.own.get("draw")
        return draw(rng, domains, self.hp) if draw else {}

    def kept_features(self, rng: np.random.Generator, rows: int) -> NDArray[np.bool_]:
        return rng.random((rows, self.model.head.in_features), np.float32) >= self.hp["dropout"]

    def batches(self, steps: range) -> Iterator[tuple[Batch, np.random.Generator]]:
        """Each step's batch, and the generator for that step's dropout."""
        sizes = self.sampler.sizes
        layout = Layout.of(sizes, sizes, self.anchor)
        ahead, behind = tee(map(self.pick, steps))
        inputs = self.examples.load((picked.rows, seed) for _, picked, seed in ahead)
        for step, x, (rng, picked, _) in zip(steps, inputs, behind, strict=True):
            if picked.sizes != sizes:
                sizes, layout = picked.sizes, Layout.of(picked.sizes, picked.sizes, self.anchor)
            if picked.sources is not None:
                layout = layout.sampled(self.as_tensor(picked.sources), self.anchor)
            drawn = self.own_draws(rng, len(sizes))
            draws = {name: self.as_tensor(values) for name, values in drawn.items()}
            y = self.as_tensor(self.examples.labels.numpy()[picked.rows])
            yield Batch(x, y, step, layout, draws, self.by_class), rng

    def as_tensor(self, values: Any) -> Tensor:
        """On the network's device and, unless they are whole numbers, of its type."""
        tensor = torch.as_tensor(values)
        typed = tensor.to(self.anchor.dtype) if tensor.is_floating_point() else tensor
        return sent_to(self.anchor.device, typed)

    def step(self, batch: Batch, rng: np.random.Generator) -> Tensor:
        """Takes one step, and gives its loss."""
        self._rng = rng
        if "training_step" in self.algorithm.own:
            loss = self._scalar("training_step", *self.call("training_step", batch))
        else:
            trained = [self.network, *self.keepers[0].learners.values()]
            updates = [each.optimiser.updates for each in trained]
            loss = self._scalar("loss", *self.call("loss", batch))
            if not loss.requires_grad:
                fault = "its loss has no gradient. Do not detach it, or make it a new tensor."
                raise DgflowError(f"{self.algorithm.name}: {fault}")
            loss.backward()
            for each, before in zip(trained, updates, strict=True):
                # An adversary that has descended its own loss must not descend this one too.
                apply_gradients(each, skip=each.optimiser.updates != before)
        self._rng = None
        return loss

    @contextmanager
    def evaluating(self, validate: Callable[[], Validation]) -> Iterator[None]:
        """A checkpoint. Meanwhile the model has the weights that the algorithm names."""
        if self.algorithm.has("after_validation"):
            self.call("after_validation", validate())
        for keeper in self.keepers:
            keeper.require_savable()
        if not self.algorithm.has("evaluated_weights"):
            yield
            return
        (named,), in_training = self.call("evaluated_weights"), self.network.weights()
        self.network.assign(self._checked(named))
        yield
        self.network.assign(in_training)

    @torch.no_grad()
    def logits(self, rows: Rows) -> Tensor:
        blocks = plain_blocks(self.examples, rows)
        return torch.cat([self.model.head(self.model(x)) for x, _ in blocks]).cpu()

    def snapshot(self) -> dict[str, Any]:
        own, *add_ons = (keeper.snapshot() for keeper in self.keepers)
        return self.network.optimiser.state_dict() | {
            "model": self.model.state_dict(),
            "state": own,
            "add_ons": add_ons,
            "generators": generator_states(self.anchor.device),
        }

    def restore(self, snapshot: Mapping[str, Any]) -> None:
        """One of dgflow 0.1 has neither add-ons nor generators."""
        self.model.load_state_dict(snapshot["model"])
        self.network.optimiser.load_state_dict(snapshot)
        states = snapshot["state"], *snapshot.get("add_ons", ())
        for keeper, state in zip(self.keepers, states, strict=True):
            keeper.restore(state, self.anchor.device)
        if "generators" in snapshot:
            self._generators = snapshot["generators"]
            restore_generators(self._generators, self.anchor.device)

    def _dropped_out(self, features: Tensor) -> Tensor:
        """Only within a step."""
        if self._rng is None or not self.hp["dropout"]:
            return features
        kept, scale = self.kept_features(self._rng, len(features)), 1 / (1 - self.hp["dropout"])
        return features * self.as_tensor(kept * np.float32(scale))

    def _scalar(self, hook: str, loss: object) -> Tensor:
        if isinstance(loss, Tensor) and loss.numel() == 1:
            return loss
        found = f"shape {tuple(loss.shape)}" if isinstance(loss, Tensor) else type(loss).__name__
        raise DgflowError(
            f"{self.algorithm.name}: `{hook}` must return its loss as a tensor of one number, "
            f"such as batch.mean(losses), and not {found}."
        )

    def _checked(self, weights: Any) -> Any:
        given = weights if isinstance(weights, list | tuple) else ()
        shapes = [getattr(each, "shape", None) for each in given]
        if shapes != [parameter.shape for parameter in self.network.parameters()]:
            raise DgflowError(
                f"{self.algorithm.name}: `evaluated_weights` must return a list with a tensor for "
                "each of network.parameters(), as network.weights() does."
            )
        return weights


def apply_gradients(trained: Trainable, skip: bool = False) -> None:
    """Steps with what `backward` has left, and clears it."""
    parameters = trained.parameters()
    if not skip:
        trained.optimiser.step([parameter.grad for parameter in parameters])
    for parameter in parameters:
        parameter.grad = None
