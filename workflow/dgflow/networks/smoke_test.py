"""The checks behind `dgflow check`, which trains an algorithm briefly on synthetic data."""

import io
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from dgflow.core.errors import DgflowError
from dgflow.core.names import join_names
from dgflow.networks.scoring import validation_of
from dgflow.training.algorithm import Algorithm
from dgflow.training.examples import Features
from dgflow.training.hooks import Validation
from dgflow.training.loop import train
from dgflow.training.network import Classifier, two_layer_network
from dgflow.training.sampling import Sampler
from dgflow.training.search import SPACES, Override, draw_hyperparameters
from dgflow.training.state import load_plain, seed_generators
from dgflow.training.trial import Trial
from dgflow.training.trial_info import TrialInfo

STEPS = 121
CHECKPOINT_INTERVAL = 10
ANNEAL_STEPS = 40
# Resuming is tried once before an annealed penalty begins, and once after.
SNAPSHOT_STEPS = (20, 110)
STACKED_STEPS = 5

DOMAINS = 3
CLASSES = 4
EXAMPLES_PER_DOMAIN = 40
IMAGE_SHAPE = (3, 8, 8)
VECTOR_SHAPE = (12,)
HIDDEN_WIDTH = 16
STAGE_STRIDES = (1, 2, 1, 2)
DROPOUT = 0.1

# Each kind of batch takes this many examples from each domain.
BATCH_SIZES = {"balanced": [8, 8, 8], "proportional": [4, 8, 12]}


class Verdict(NamedTuple):
    """The outcome of one check. `fault` is None if the check passed."""

    check: str
    fault: str | None


class TrainingRecord(NamedTuple):
    """The loss at each step, the last checkpoint's logits, and the saved snapshots by step."""

    losses: Tensor
    logits: Tensor
    snapshots: dict[int, bytes]


class SmokeTest:
    """Trains a small network with an algorithm, and looks for common mistakes in the algorithm.

    Parameters
    ----------
    load : callable
        Returns the algorithm. It must import the file afresh each time, as a resumed job would.
    batches : {"balanced", "proportional"}
        The kind of batch to train on.
    on_images : bool
        Whether to fine-tune a tiny backbone on images, instead of training a head on vectors.
    has_classes : bool
        Whether the labels are classes, or else the amounts of a regression.
    """

    def __init__(
        self, load: Callable[[], Algorithm], batches: str, on_images: bool, has_classes: bool = True
    ) -> None:
        self.load = load
        self.batch_sizes = BATCH_SIZES[batches]
        self.on_images = on_images
        self.rows = np.arange(DOMAINS * EXAMPLES_PER_DOMAIN)
        self.n_outputs = CLASSES if has_classes else 1
        self.examples, self.domain = _synthetic_data(IMAGE_SHAPE if on_images else VECTOR_SHAPE)
        if not has_classes:
            self.examples.labels = _as_amounts(self.examples.labels)

    def verdicts(self) -> Iterator[Verdict]:
        """Run the checks in turn, and yield each one's outcome as soon as it is known."""
        trial = self._new_trial()
        initial_weights = {
            name: parameter.detach().clone() for name, parameter in _trainable(trial).items()
        }
        record = self._train(trial, first_step=0)

        loss_fault = _check_losses(record.losses)
        yield Verdict("the loss is finite", loss_fault or _check_logits(record.logits))
        if loss_fault:
            return
        yield Verdict("every parameter moves", _check_movement(trial, initial_weights))
        yield Verdict("resuming is exact", self._check_resuming(record))
        if trial.can_be_stacked:
            yield Verdict("stacked trials train as they do alone", self._check_stacking())

    def training_fault(self) -> str | None:
        """Train only once, and return a fault if the loss or the outputs are not finite."""
        record = self._train(self._new_trial(), first_step=0)
        return _check_losses(record.losses) or _check_logits(record.logits)

    def counts_padding(self) -> bool:
        """Return whether stacking changes the losses, as it does if they include the padding."""
        try:
            alone = torch.cat([self._first_losses([0]), self._first_losses([1])], dim=1)
            together = self._first_losses([0, 1])
        except Exception:
            # An algorithm may work only on its own data. Real training reports any other error.
            return False
        return not torch.allclose(together, alone, rtol=1e-3, atol=1e-4, equal_nan=True)

    def _check_resuming(self, uninterrupted: TrainingRecord) -> str | None:
        """Return a fault if training from a snapshot differs from training without a break."""
        for step, snapshot in uninterrupted.snapshots.items():
            trial = self._new_trial()
            trial.restore(load_plain(io.BytesIO(snapshot)))
            resumed = self._train(trial, first_step=step + 1)
            has_same_losses = torch.equal(resumed.losses, uninterrupted.losses[step + 1 :])
            has_same_logits = torch.equal(resumed.logits, uninterrupted.logits)
            if not (has_same_losses and has_same_logits):
                return (
                    f"resuming from step {step} gave different results. Keep everything that lasts "
                    "between steps in `state`, and take random numbers from `draw` or from torch."
                )
        return None

    def _check_stacking(self) -> str | None:
        """Return a fault if two trials have different losses when they are trained together."""
        alone = torch.cat([self._first_losses([0]), self._first_losses([1])], dim=1)
        try:
            together = self._first_losses([0, 1])
        except DgflowError as error:
            # The message begins with the algorithm's name, which is not needed here.
            _, _, message = str(error).partition(": ")
            return message
        except (RuntimeError, AttributeError, ValueError, TypeError) as error:
            first_line = str(error).splitlines()[0]
            return f"{first_line} Use only what `torch.vmap` allows, or remove STACKABLE."
        if not torch.allclose(together, alone, rtol=1e-3, atol=1e-4):
            return (
                "the losses differ. Take means with `batch.mean` or `batch.domain_means`, which "
                "leave out the rows of padding, or remove STACKABLE."
            )
        return None

    def _first_losses(self, trial_numbers: list[int]) -> Tensor:
        """Train these trials together, and return their losses with shape (steps, trials)."""
        trials = [self._new_trial(number) for number in trial_numbers]
        return torch.stack([losses for _, losses in train(trials, range(STACKED_STEPS))])

    def _train(self, trial: Trial, first_step: int) -> TrainingRecord:
        """Train a trial to the last step, with checkpoints and snapshots along the way."""
        losses = []
        snapshots = {}
        for step, loss in train([trial], range(first_step, STEPS)):
            losses.append(loss)
            if step % CHECKPOINT_INTERVAL == 0:
                with trial.evaluating(partial(self._validate, trial, step)):
                    logits = trial.logits(self.rows)
            if step in SNAPSHOT_STEPS:
                buffer = io.BytesIO()
                torch.save(trial.snapshot(), buffer)
                snapshots[step] = buffer.getvalue()
        return TrainingRecord(torch.cat(losses), logits, snapshots)

    def _validate(self, trial: Trial, step: int) -> Validation:
        return validation_of(step, trial.logits(self.rows), self.examples.labels, self.domain)

    def _new_trial(self, number: int = 0) -> Trial:
        """Return an untrained trial with the algorithm's default hyperparameters."""
        algorithm = self.load()
        # Trial 1 has larger batches, so that trial 0 is padded when the two are stacked.
        batch_sizes = [size + number for size in self.batch_sizes]
        overrides: dict[str, Override] = {
            "dropout": DROPOUT,
            "batch_size": sum(batch_sizes) // DOMAINS,
            "anneal_steps": ANNEAL_STEPS,
        }
        space = {**SPACES["head"], **algorithm.search}
        hp = draw_hyperparameters(space, overrides, seed=0, trial=0)

        seed_generators(number)
        if self.on_images:
            model = _tiny_backbone(self.n_outputs)
        else:
            model = two_layer_network(VECTOR_SHAPE[0], HIDDEN_WIDTH, self.n_outputs)
        sampler = Sampler(np.split(self.rows, DOMAINS), batch_sizes)
        anchor = torch.tensor(self.batch_sizes)
        source_domains = tuple(f"source{index}" for index in range(DOMAINS))
        info = TrialInfo(number=number, source_domains=source_domains, test_domains=("test",))
        return Trial(algorithm, hp, model, self.examples, sampler, anchor, seed=number, info=info)


def _synthetic_data(shape: tuple[int, ...]) -> tuple[Features, Tensor]:
    """Return noisy clusters of classes that each domain shifts, and each example's domain."""
    rows = torch.arange(DOMAINS * EXAMPLES_PER_DOMAIN)
    domain = rows // EXAMPLES_PER_DOMAIN
    labels = rows % CLASSES

    generator = torch.Generator().manual_seed(0)
    class_centres = torch.randn(CLASSES, *shape, generator=generator)
    domain_shifts = 0.5 * torch.randn(DOMAINS, *shape, generator=generator)
    noise = torch.randn(len(rows), *shape, generator=generator)
    x = class_centres[labels] + domain_shifts[domain] + noise
    return Features(x, labels), domain


def _as_amounts(classes: Tensor) -> Tensor:
    """Return standardised labels for a regression, which rise with the class and have noise."""
    noise = torch.randn(len(classes), generator=torch.Generator().manual_seed(1))
    amounts = classes + 0.5 * noise
    return (amounts - amounts.mean()) / amounts.std()


def _tiny_backbone(n_outputs: int) -> Classifier:
    """Return a network with a stem and four stages, as real backbones have, and a head."""

    def block(channels: int, stride: int) -> nn.Module:
        convolution = nn.Conv2d(channels, HIDDEN_WIDTH, kernel_size=3, stride=stride, padding=1)
        return nn.Sequential(convolution, nn.BatchNorm2d(HIDDEN_WIDTH), nn.ReLU())

    stem = nn.Conv2d(IMAGE_SHAPE[0], HIDDEN_WIDTH, kernel_size=2, stride=2)
    stages = nn.Sequential(*(block(HIDDEN_WIDTH, stride) for stride in STAGE_STRIDES))
    return Classifier(_TinyBackbone(stem, stages), HIDDEN_WIDTH, n_outputs)


class _TinyBackbone(nn.Module):
    """Runs a stem and then some stages, and averages the result over the image."""

    def __init__(self, stem: nn.Module, stages: nn.Module) -> None:
        super().__init__()
        self.stem = stem
        self.stages = stages

    def forward(self, images: Tensor) -> Tensor:
        return self.stages(self.stem(images)).mean(dim=(2, 3))


def _trainable(trial: Trial) -> dict[str, Tensor]:
    """Return the trainable parameters of the network and of any Learners, keyed by description."""
    parameters = {}
    for name, parameter in trial.network.named_parameters().items():
        parameters[f"the network's {name}"] = parameter
    for keeper in trial.keepers:
        for key, learner in keeper.learners.items():
            for name, parameter in learner.module.named_parameters():
                parameters[f"state[{key!r}].{name}"] = parameter
    return {name: parameter for name, parameter in parameters.items() if parameter.requires_grad}


def _check_losses(losses: Tensor) -> str | None:
    """Return a fault that names the first step whose loss is not finite, if there is one."""
    for step, loss in enumerate(losses):
        if not loss.isfinite():
            return f"it is {loss} at step {step}."
    return None


def _check_logits(logits: Tensor) -> str | None:
    if not logits.isfinite().all():
        return "the evaluated weights give outputs that are not finite."
    return None


def _check_movement(trial: Trial, initial_weights: dict[str, Tensor]) -> str | None:
    """Return a fault that lists the parameters that training left unchanged, if there are any."""
    unmoved = [
        name
        for name, parameter in _trainable(trial).items()
        if name in initial_weights and torch.equal(parameter, initial_weights[name])
    ]
    if unmoved:
        return (
            f"{join_names(unmoved)} did not change. Check that the loss depends on every "
            "parameter, and that `training_step` calls `descend` for each model that it trains."
        )
    return None
