"""The one training loop, for heads on frozen features and for whole backbones."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, starmap

from torch import Tensor

from dgflow.training.audit import Audit
from dgflow.training.stack import Stack
from dgflow.training.trial import Trial

# A replayed step's fixed cost on a CPU, in multiplications of a forward pass that take as long.
STEP_OVERHEAD = 5_000_000
MOST_IN_A_STACK = 64


def train(
    trials: Sequence[Trial], steps: range, interval: int = 300, may_replay: bool = False
) -> Iterator[tuple[int, Tensor]]:
    """Trains one of the `groups`. After each update, yields its step and the losses.

    The caller is expected to evaluate at the multiples of `interval`. With `may_replay` even one
    trial is a stack, if its steps can then be replayed.
    """
    first = trials[0]
    if len(trials) > 1 or (may_replay and first.can_be_stacked and first.algorithm.static):
        stack = Stack(trials)
        updates, audit = stack.steps(steps, interval), Audit(trials, stack.adam.weights)
    else:
        updates, audit = starmap(first.step, first.batches(steps)), Audit(trials)
    for step in steps:
        for trial in trials:
            # Adam's moments would not fit the penalty's new weight, so DomainBed clears them.
            if step == trial.hp.get("anneal_steps"):
                trial.network.optimiser.clear()
        losses = next(updates)
        for trial in trials if first.algorithm.has("after_step") else ():
            trial.call("after_step", step)
        audit.watch(step, losses, is_last=step == steps[-1])
        # Its graph would otherwise hold the activations all through the next step.
        losses = losses.detach().view(-1)
        yield step, losses


def groups(trials: Iterable[Trial]) -> Iterator[list[Trial]]:
    """Those that train together. One that trains alone is asked for only in its turn."""
    waiting = iter(trials)
    for trial in waiting:
        if not (trial.can_be_stacked and (trial.anchor.is_cuda or trial.algorithm.static)):
            yield [trial]
            continue
        stack = [trial, *islice(waiting, MOST_IN_A_STACK - 1)]
        yield from [stack] if trial.anchor.is_cuda else _of_like_size(stack)


def _of_like_size(trials: list[Trial]) -> Iterator[list[Trial]]:
    """On a CPU a stack grows only until its padding costs more than another stack would."""
    rows, group = {trial: sum(trial.sampler.sizes) for trial in trials}, list[Trial]()
    for trial in sorted(trials, key=rows.__getitem__, reverse=True):
        padding = sum(rows[group[0]] - rows[each] for each in (*group, trial)) if group else 0
        if padding * trial.network.parameters()[0].numel() > STEP_OVERHEAD:
            yield group
            group = []
        group.append(trial)
    yield group
