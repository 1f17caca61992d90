"""The steps of a search over heads, beside a plain PyTorch loop of DomainBed's formulas."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import torch
from torch import nn

from dgflow.gpu_check.plain_losses import PlainLosses
from dgflow.gpu_check.samples import CLASSES, DOMAINS, Search, built_in
from dgflow.gpu_check.timing import Timing, seconds_of
from dgflow.training.batch import Batch
from dgflow.training.examples import Features
from dgflow.training.loop import groups, train
from dgflow.training.network import two_layer_network
from dgflow.training.trial import Trial

ALGORITHMS = ("erm", "coral", "mixup", "mmd", "rsc", "sd", "vrex", "irm")
HIDDEN_UNITS = 256


def search_of(name: str, examples: Features) -> Search:
    width = examples.x.shape[1]
    return Search(
        built_in(name),
        examples,
        lambda: two_layer_network(width, HIDDEN_UNITS, CLASSES).to(examples.x),
    )


def plain_loop(name: str, trial: Trial, steps: int) -> Callable[[], float]:
    """Gives the last loss. It is handed its batches ready, so drawing them costs it nothing."""
    batches = [batch for batch, _ in trial.batches(range(steps))]
    return partial(_plain_steps, name, trial, batches)


def our_loop(trials: Sequence[Trial], steps: int) -> float:
    torch.set_flush_denormal(True)
    for group in groups(trials):
        *_, (_, last) = train(group, range(steps), may_replay=True)
    return float(last[0].item())


def timings(examples: Features, trials: int, steps: int, plain_steps: int) -> Iterator[Timing]:
    """Milliseconds for one step of one trial, of each algorithm and then of all."""
    sums = [0.0, 0.0]
    for name in ALGORITHMS:
        search, device = search_of(name, examples), examples.x.device
        # Libraries load their kernels on first use.
        plain_loop(name, search.trial(0), 2)()
        our_loop([search.trial(number) for number in range(trials)], 2)
        loops = (plain_loop(name, search.trial(number), plain_steps) for number in range(trials))
        plain = sum(seconds_of(loop, device) for loop in loops) / plain_steps
        own = [search.trial(number) for number in range(trials)]
        ours = seconds_of(partial(our_loop, own, steps), device) / steps
        times = 1000 * plain / trials, 1000 * ours / trials
        sums = [total + time for total, time in zip(sums, times, strict=True)]
        yield Timing(search.algorithm.name, *times)
    yield Timing("all eight", *sums)


def _plain_steps(name: str, trial: Trial, batches: Sequence[Batch]) -> float:
    torch.set_flush_denormal(False)
    body, hp = nn.Sequential(trial.model.body, nn.Dropout(trial.hp["dropout"])), trial.hp
    losses = PlainLosses(body, trial.model.head, hp)
    for batch in batches:
        if batch.step in (0, hp.get("anneal_steps")):
            parameters = trial.model.parameters()
            optimiser = torch.optim.Adam(parameters, hp["lr"], weight_decay=hp["weight_decay"])
        losses.step, losses.draws = batch.step, batch.draws
        pairs = zip(batch.x.chunk(DOMAINS), batch.y.chunk(DOMAINS), strict=True)
        loss = getattr(losses, name)(list(pairs))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    return float(loss.item())
