"""A 512-256-7 network on PACS features, 3 × 32 examples a step, against a plain PyTorch loop."""

import importlib
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch

from benchmarks.harness import RealData, Rows, require, timed
from benchmarks.plain_losses import PlainLosses
from dgflow.training.algorithm import Algorithm
from dgflow.training.batch import Batch
from dgflow.training.examples import Features
from dgflow.training.loop import train
from dgflow.training.network import two_layer_network
from dgflow.training.sampling import Sampler
from dgflow.training.search import SPACES, draw_hyperparameters
from dgflow.training.trial import Trial

COLUMNS = ("Algorithm", "Plain (ms a step)", "dgflow (ms a step)", "Ratio")
ALGORITHMS = ("erm", "coral", "mixup", "mmd", "rsc", "sd", "vrex", "irm")
STEPS, CHECKED_STEPS, STACKED_TRIALS = 1000, 20, 16


def new_trial(name: str, examples: Features, domain: torch.Tensor, number: int = 0) -> Trial:
    algorithm = Algorithm.of(importlib.import_module(f"dgflow.training.algorithms.{name}"))
    hp = draw_hyperparameters({**SPACES["other"], **algorithm.search}, {}, 0, 0)
    torch.manual_seed(number)
    model = two_layer_network(512, 256, 7).to(examples.x)
    sampler = Sampler([np.flatnonzero(domain == index) for index in range(3)], [32] * 3)
    return Trial(algorithm, hp, model, examples, sampler, torch.ones(3), seed=number)


def plain_loop(name: str, trial: Trial, batches: Sequence[Batch]) -> float:
    """It is handed its batches ready, so that drawing them costs it nothing."""
    torch.set_flush_denormal(False)
    losses = PlainLosses(trial.model.body, trial.model.head, trial.hp)
    for batch in batches:
        if batch.step in (0, trial.hp.get("anneal_steps")):
            optimiser = torch.optim.Adam(trial.model.parameters(), trial.hp["lr"])
        losses.step, losses.draws = batch.step, batch.draws
        loss = getattr(losses, name)(list(zip(batch.x.chunk(3), batch.y.chunk(3), strict=True)))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    return float(loss.item())


def our_loop(trials: Sequence[Trial], steps: int) -> float:
    torch.set_flush_denormal(True)
    *_, (_, last) = train(trials, range(steps))
    return float(last[0].item())


def measure(
    name: str, examples: Features, domain: torch.Tensor, steps: int, count: int = 1
) -> list[tuple[float, float]]:
    """The plain loop's and dgflow's milliseconds for a step of one model, and their last losses."""
    trial = new_trial(name, examples, domain)
    batches = [batch for batch, _ in trial.batches(range(steps))]
    plain, plain_loss = timed(partial(plain_loop, name, trial, batches))
    trials = [new_trial(name, examples, domain, number) for number in range(count)]
    ours, our_loss = timed(partial(our_loop, trials, steps))
    return [(1000 * plain / steps, plain_loss), (1000 * ours / steps / count, our_loss)]


def run(real: RealData) -> Rows:
    stored = np.load(real / "pacs_resnet18_a1.npz")
    x = torch.from_numpy(stored["X"])
    y, domain = (
        torch.from_numpy(np.unique(stored[name], return_inverse=True)[1])
        for name in ("label", "domain")
    )
    for device in ["cpu", "cuda"][: 1 + torch.cuda.is_available()]:
        count, times = (STACKED_TRIALS if device == "cuda" else 1), {}
        for name in ALGORITHMS:
            # In float64, as float32's rounding grows chaotically with the steps.
            exact = Features(x.to(device, torch.float64), y)
            (_, expected), (_, found) = measure(name, exact, domain, CHECKED_STEPS, count)
            require(abs(found - expected) < 1e-6, f"{name}: loss {found}, not {expected}")
            (plain, _), (ours, _) = measure(
                name, Features(x.to(device, torch.float32), y), domain, STEPS, count
            )
            times[name] = plain, ours
        times["all eight"] = sum(p for p, _ in times.values()), sum(o for _, o in times.values())
        for name, (plain, ours) in times.items():
            yield [f"{name}, {device}", f"{plain:.2f}", f"{ours:.2f}", f"{plain / ours:.1f}×"]
