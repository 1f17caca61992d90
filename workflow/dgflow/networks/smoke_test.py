"""Tries an algorithm's file for a few steps, on made-up data."""

import io
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dgflow.core.errors import DgflowError
from dgflow.core.names import listed
from dgflow.networks.scoring import validation_of
from dgflow.training.algorithm import Algorithm
from dgflow.training.examples import Features
from dgflow.training.hooks import Validation
from dgflow.training.loop import train
from dgflow.training.network import Classifier, two_layer_network
from dgflow.training.sampling import Sampler
from dgflow.training.search import SPACES, draw_hyperparameters
from dgflow.training.state import load_plain, seed_generators
from dgflow.training.trial import Trial

STEPS, INTERVAL, ANNEAL_STEPS, STOPS = 121, 10, 40, (20, 110)
DOMAINS, CLASSES, EACH, WIDTH = 3, 4, 40, 16
BATCHES = {"balanced": [8, 8, 8], "proportional": [4, 8, 12]}
STACKED_STEPS = 5

Verdict = tuple[str, str | None]
"""What was tried, and its fault if it has one."""


class SmokeTest:
    def __init__(self, load: Callable[[], Algorithm], batches: str, on_images: bool) -> None:
        """`load` imports the file afresh, as a job that resumes would."""
        self.load, self.sizes, self.on_images = load, BATCHES[batches], on_images
        generator, shape = torch.Generator().manual_seed(0), (3, 8, 8) if on_images else (12,)
        self.pools = np.split(np.arange(DOMAINS * EACH), DOMAINS)
        rows = torch.arange(DOMAINS * EACH)
        centres, shifts, noise = (
            torch.randn(count, *shape, generator=generator)
            for count in (CLASSES, DOMAINS, len(rows))
        )
        self.domain, labels = rows // EACH, rows % CLASSES
        self.examples = Features(centres[labels] + 0.5 * shifts[self.domain] + noise, labels)

    def verdicts(self) -> Iterator[Verdict]:
        trial, saved = self._trial(), dict[int, bytes]()
        before = {name: parameter.detach().clone() for name, parameter in _trained(trial)}
        losses, logits = self._run(trial, 0, saved)
        bad = (~losses.isfinite()).nonzero().flatten().tolist()
        fault = f"it is {losses[bad[0]]} at step {bad[0]}." if bad else None
        yield "the loss is finite", fault or _unless_finite(logits)
        if fault:
            return
        still = [name for name, now in _trained(trial) if torch.equal(now, before.get(name, -now))]
        fault = f"{listed(still)} did not. The loss must depend on each, and descend it."
        yield "every parameter moves", fault if still else None
        yield "resuming is exact", self._fault_in_resuming(saved, losses, logits)
        if trial.can_be_stacked:
            yield "stacked trials train as they do alone", self._fault_in_stacking()

    def _fault_in_resuming(
        self, saved: dict[int, bytes], losses: Tensor, logits: Tensor
    ) -> str | None:
        for stop, snapshot in saved.items():
            (trial := self._trial()).restore(load_plain(io.BytesIO(snapshot)))
            later, last = self._run(trial, stop + 1, {})
            if not (torch.equal(later, losses[stop + 1 :]) and torch.equal(last, logits)):
                return (
                    f"from step {stop} it went another way. Keep all that lasts in `state`, and "
                    "take random numbers from `draw` or from torch."
                )
        return None

    def _fault_in_stacking(self) -> str | None:
        def losses_of(*numbers: int) -> Tensor:
            trials = list(map(self._trial, numbers))
            return torch.stack([losses for _, losses in train(trials, range(STACKED_STEPS))])

        alone, remedy = torch.cat([losses_of(0), losses_of(1)], dim=1), "Drop STACKABLE, or"
        try:
            is_same = torch.allclose(losses_of(0, 1), alone, rtol=1e-3, atol=1e-4)
        except DgflowError as error:
            return str(error).partition(": ")[2]
        except (RuntimeError, AttributeError, ValueError, TypeError) as error:
            return f"{str(error).splitlines()[0]} {remedy} use only what vmap allows."
        return None if is_same else f"the losses differ. {remedy} leave out the padding."

    def _run(self, trial: Trial, start: int, saved: dict[int, bytes]) -> tuple[Tensor, Tensor]:
        """The loss at each step, and the last checkpoint's logits."""
        losses = []
        for step, loss in train([trial], range(start, STEPS)):
            losses.append(loss)
            if step % INTERVAL == 0:
                with trial.evaluating(partial(self._validation, trial, step)):
                    logits = trial.logits(np.concatenate(self.pools))
            if step in STOPS:
                torch.save(trial.snapshot(), file := io.BytesIO())
                saved[step] = file.getvalue()
        return torch.cat(losses), logits

    def _validation(self, trial: Trial, step: int) -> Validation:
        logits = trial.logits(np.concatenate(self.pools))
        return validation_of(step, logits, self.examples.labels, self.domain)

    def _trial(self, number: int = 0) -> Trial:
        """With the default hyper-parameters. The second has larger batches, to pad the first."""
        algorithm, sizes = self.load(), [size + number for size in self.sizes]
        given: Any = {"dropout": 0.1, "batch_size": sizes[1], "anneal_steps": ANNEAL_STEPS}
        hp = draw_hyperparameters({**SPACES["head"], **algorithm.search}, given, 0, 0)
        seed_generators(number)
        inputs = self.examples.x.shape[1]
        model = _small_backbone() if self.on_images else two_layer_network(inputs, WIDTH, CLASSES)
        sampler, anchor = Sampler(self.pools, sizes), torch.tensor(self.sizes)
        return Trial(algorithm, hp, model, self.examples, sampler, anchor, number)


def _trained(trial: Trial) -> Iterator[tuple[str, Tensor]]:
    named = [(f"the network's {name}", p) for name, p in trial.network.named_parameters().items()]
    for keeper in trial.keepers:
        for key, learner in keeper.learners.items():
            named += [(f"state[{key!r}].{n}", p) for n, p in learner.module.named_parameters()]
    return ((name, parameter) for name, parameter in named if parameter.requires_grad)


def _unless_finite(logits: Tensor) -> str | None:
    return None if logits.isfinite().all() else "the evaluated weights are not."


def _small_backbone() -> Classifier:
    def block(inputs: int) -> nn.Module:
        return nn.Sequential(nn.Conv2d(inputs, WIDTH, 3, 2, 1), nn.BatchNorm2d(WIDTH), nn.ReLU())

    return Classifier(
        nn.Sequential(block(3), block(WIDTH), block(WIDTH), nn.Flatten()), WIDTH, CLASSES
    )
