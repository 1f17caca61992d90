"""A trial is one network in training, with its hyperparameters and its algorithm's state."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import tee
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dgflow.core.errors import DgflowError
from dgflow.core.transfer import to_device
from dgflow.training.algorithm import Algorithm
from dgflow.training.batch import Batch, Layout, State
from dgflow.training.class_guard import guard_against_classes
from dgflow.training.examples import Examples, Sources
from dgflow.training.hooks import Validation
from dgflow.training.network import Classifier, LiveNetwork, TwoLayerClassifier
from dgflow.training.optimiser import AdamSettings
from dgflow.training.sampling import BatchSample, Rows, Sampler
from dgflow.training.search import Hyperparameters
from dgflow.training.state import StateKeeper, generator_states, restore_generators
from dgflow.training.trial_info import TrialInfo

MAX_AUGMENTATION_SEED = 2**62


class StepSample(NamedTuple):
    """One step's examples, the seed that augments them, and the generator for its later draws."""

    batch_sample: BatchSample
    augmentation_seed: int
    rng: np.random.Generator


@dataclass(eq=False)
class Trial:
    """One network in training. Creating a trial calls the `before_training` hooks.

    The random draws of a step depend only on `seed` and the step's number. A trial can therefore
    stop and resume, or move to another stack, and still see the same batches.

    Parameters
    ----------
    algorithm
        The algorithm and its add-ons.
    hp
        The hyperparameters of this trial.
    model
        The network to train, already on its device.
    examples
        The whole dataset.
    sampler
        Chooses the rows of `examples` for each batch.
    anchor
        The weights of the source domains, usually their sizes. They are scaled to sum to 1.
    seed
        The seed of the batches, of dropout, and of the `draw` hook.
    by_class
        Whether penalties on the variance of risk compare classes instead of domains.
    info
        What the algorithm is told of the trial's place in the experiment.
    """

    algorithm: Algorithm
    hp: Hyperparameters
    model: Classifier
    examples: Examples
    sampler: Sampler
    anchor: Tensor
    seed: int
    by_class: bool = False
    info: TrialInfo = field(default_factory=TrialInfo)

    def __post_init__(self) -> None:
        head = self.model.head
        self.anchor = (self.anchor / self.anchor.sum()).to(head.weight)
        # This is None between steps, which switches dropout off.
        self._dropout_rng: np.random.Generator | None = None
        settings = AdamSettings(self.hp["lr"], self.hp["weight_decay"])
        self.network = LiveNetwork.of(self.model, settings, self._apply_dropout, self.info)
        # A `Stack` puts here this trial's part of the terms that its loss logs.
        self.stacked_terms: dict[str, Tensor] = {}

        # The algorithm and each of its add-ons have a separate `state`.
        self.keepers = [StateKeeper(self.algorithm.name) for _ in self.algorithm.hooks_by_file]
        sources = Sources(self.examples, self.sampler.pools, n_outputs=head.out_features)
        self.call_hook("before_training", sources)
        for keeper in self.keepers:
            keeper.finish_setup(like=head.weight)
        self._generator_states = generator_states(self.device)

    @property
    def device(self) -> torch.device:
        """The device that holds the network."""
        return self.anchor.device

    @property
    def state(self) -> State:
        """The `state` of the algorithm itself, as opposed to those of its add-ons."""
        return self.keepers[0].state

    @property
    def can_be_stacked(self) -> bool:
        """Whether this trial can train in one batched pass with others."""
        is_two_layer = isinstance(self.model, TwoLayerClassifier)
        return self.algorithm.stackable and is_two_layer and self.sampler.has_fixed_sizes

    def call_hook(self, hook: str, *arguments: object) -> list[Any]:
        """Call a hook in every file that defines it, and return the results."""
        results = []
        for hooks, keeper in zip(self.algorithm.hooks_by_file, self.keepers, strict=True):
            if hook in hooks:
                results.append(hooks[hook](self.network, *arguments, self.hp, keeper.state))
        return results

    def as_tensor(self, values: Any) -> Tensor:
        """Return the values on the network's device. Floats also get the network's dtype."""
        tensor = torch.as_tensor(values)
        if tensor.is_floating_point():
            tensor = tensor.to(self.anchor.dtype)
        return to_device(self.device, tensor)

    # Random draws. A step makes them in this order: rows, augmentation, `draw` hook, dropout.

    def sample_step(self, step: int) -> StepSample:
        """Create a step's generator, and draw the step's examples from it."""
        rng = np.random.default_rng([self.seed, step])
        batch_sample = self.sampler.draw(rng)
        augmentation_seed = int(rng.integers(MAX_AUGMENTATION_SEED))
        return StepSample(batch_sample, augmentation_seed, rng)

    def call_draw_hook(self, rng: np.random.Generator, domains: int) -> Mapping[str, Any]:
        """Return the algorithm's random arrays for a step. There are none without a `draw` hook."""
        draw = self.algorithm.main_hooks.get("draw")
        return draw(rng, domains, self.hp) if draw else {}

    def dropout_mask(self, rng: np.random.Generator, rows: int) -> NDArray[np.bool_]:
        """Return a mask of shape (rows, features) that is true for the features to keep."""
        return rng.random((rows, self.network.width), np.float32) >= self.hp["dropout"]

    def _apply_dropout(self, features: Tensor) -> Tensor:
        if self._dropout_rng is None or not self.hp["dropout"]:
            return features
        mask = self.dropout_mask(self._dropout_rng, len(features))
        scale = np.float32(1 / (1 - self.hp["dropout"]))
        return features * self.as_tensor(mask * scale)

    @contextmanager
    def using_trial_generators(self) -> Iterator[None]:
        """Continue the global generators from where this trial left them.

        Trials that take turns then cannot affect each other's random numbers.
        """
        restore_generators(self._generator_states, self.device)
        yield
        self._generator_states = generator_states(self.device)

    # Training alone. A `Stack` replaces these methods with batched ones.

    def steps(self, steps: range) -> Iterator[Tensor]:
        """Take the steps one at a time, and yield the loss after each."""
        for batch, rng in self.batches(steps):
            yield self._take_step(batch, rng)

    def batches(self, steps: range) -> Iterator[tuple[Batch, np.random.Generator]]:
        """Yield each step's batch, and the generator for that step's dropout."""
        # The loader of images reads ahead, so it needs a separate iterator over the samples.
        samples, samples_to_load = tee(self.sample_step(step) for step in steps)
        inputs = self.examples.load((sample.rows, seed) for sample, seed, _ in samples_to_load)

        sizes = self.sampler.sizes
        layout = Layout.of(sizes, sizes, self.anchor)
        for step, x, (sample, _, rng) in zip(steps, inputs, samples, strict=True):
            if sample.sizes != sizes:
                sizes = sample.sizes
                layout = Layout.of(sizes, sizes, self.anchor)
            if sample.sources is not None:
                layout = layout.sampled(self.as_tensor(sample.sources), self.anchor)
            arrays = self.call_draw_hook(rng, len(sizes))
            draws = {name: self.as_tensor(values) for name, values in arrays.items()}
            y = self.as_tensor(self.examples.labels.numpy()[sample.rows])
            yield Batch(x, y, step, layout, draws, self.by_class), rng

    def _take_step(self, batch: Batch, rng: np.random.Generator) -> Tensor:
        self._dropout_rng = rng
        if "training_step" in self.algorithm.main_hooks:
            loss = self._call_for_loss("training_step", batch)
        else:
            loss = self._descend_loss(batch)
        self._dropout_rng = None
        return loss

    def _descend_loss(self, batch: Batch) -> Tensor:
        """Call the `loss` hook, and update the network and the algorithm's learners on it."""
        optimisers = [self.network.optimiser]
        optimisers += [learner.optimiser for learner in self.keepers[0].learners.values()]
        updates_before = [optimiser.updates for optimiser in optimisers]

        loss = self._call_for_loss("loss", batch)
        if not loss.requires_grad:
            raise DgflowError(
                f"{self.algorithm.name}: its loss has no gradient. "
                "Compute it from the network's outputs, without `.detach()` or `torch.tensor(...)`."
            )
        loss.backward()

        for optimiser, updates in zip(optimisers, updates_before, strict=True):
            # An adversary that the hook has just updated must not descend this loss as well.
            if optimiser.updates == updates:
                optimiser.step([parameter.grad for parameter in optimiser.parameters])
            for parameter in optimiser.parameters:
                parameter.grad = None
        return loss

    def _call_for_loss(self, hook: str, batch: Batch) -> Tensor:
        """Call `loss` or `training_step`, and check that it returns a single number."""
        with guard_against_classes(self.algorithm, self.network, batch):
            (loss,) = self.call_hook(hook, batch)
        if isinstance(loss, Tensor) and loss.numel() == 1:
            return loss
        returned = f"shape {tuple(loss.shape)}" if isinstance(loss, Tensor) else type(loss).__name__
        raise DgflowError(
            f"{self.algorithm.name}: `{hook}` must return its loss as a tensor of one number, "
            f"such as batch.mean(losses), and not {returned}."
        )

    # Checkpoints.

    @contextmanager
    def evaluating(self, validate: Callable[[], Validation]) -> Iterator[None]:
        """Run a checkpoint's hooks. Inside the block, the model has the weights to be evaluated.

        Those are the current weights, unless an `evaluated_weights` hook returns others, such as
        a running average. `validate` is called only if there is an `after_validation` hook.
        """
        if self.algorithm.has("after_validation"):
            self.call_hook("after_validation", validate())
        for keeper in self.keepers:
            keeper.require_savable()
        if not self.algorithm.has("evaluated_weights"):
            yield
            return
        (evaluated_weights,) = self.call_hook("evaluated_weights")
        self._check_evaluated_weights(evaluated_weights)
        training_weights = self.network.weights()
        self.network.assign(evaluated_weights)
        yield
        self.network.assign(training_weights)

    def _check_evaluated_weights(self, weights: object) -> None:
        expected_shapes = [parameter.shape for parameter in self.network.parameters()]
        if isinstance(weights, list | tuple):
            shapes = [getattr(tensor, "shape", None) for tensor in weights]
            if shapes == expected_shapes:
                return
        raise DgflowError(
            f"{self.algorithm.name}: `evaluated_weights` must return a list with a tensor for "
            "each of network.parameters(), as network.weights() does."
        )

    def logged_terms(self) -> dict[str, float]:
        """Return what the hooks have logged since the latest step began, keyed by name."""
        terms = {**self.stacked_terms, **self.network.logged}
        return {name: float(value) for name, value in terms.items()}

    def logits(self, rows: Rows) -> Tensor:
        """Return the model's logits for these rows of the dataset, on the CPU."""
        return self.model.logits(self.examples, rows)

    def snapshot(self) -> dict[str, Any]:
        """Return everything that is needed to resume this trial exactly."""
        state, *add_on_states = [keeper.snapshot() for keeper in self.keepers]
        return {
            **self.network.optimiser.state_dict(),
            "model": self.model.state_dict(),
            "state": state,
            "add_ons": add_on_states,
            "generators": generator_states(self.device),
        }

    def restore(self, snapshot: Mapping[str, Any]) -> None:
        """Restore what `snapshot` returned. If its "generators" is None, they are left alone."""
        self.model.load_state_dict(snapshot["model"])
        self.network.optimiser.load_state_dict(snapshot)
        states = [snapshot["state"], *snapshot["add_ons"]]
        for keeper, state in zip(self.keepers, states, strict=True):
            keeper.restore(state, self.device)
        if snapshot["generators"] is not None:
            self._generator_states = snapshot["generators"]
            restore_generators(self._generator_states, self.device)
