"""The training loop, which serves both heads on frozen features and whole backbones."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from torch import Tensor

from dgflow.core.gpu_memory import usable_bytes
from dgflow.training.audit import Audit
from dgflow.training.stack import Stack
from dgflow.training.trial import Trial

MAX_TRIALS_PER_STACK = 64
# On a CPU, one more stack costs about as much time per step as this many multiplications.
STACK_OVERHEAD = 5_000_000
# A stack plans to fill this much of a GPU's usable memory. Its draws and CUDA itself need the rest.
STACK_MEMORY_FRACTION = 0.7


def train(
    trials: Sequence[Trial], steps: range, interval: int = 300, may_replay: bool = False
) -> Iterator[tuple[int, Tensor]]:
    """Train one trial or a stack of trials, yielding after every step.

    Parameters
    ----------
    trials
        The trials that train together, as returned by `group_trials`.
    steps
        The steps to take. A resumed trial starts above 0.
    interval
        The caller evaluates the trials at the multiples of this.
    may_replay
        Whether a single trial with a static loss is trained as a stack of one, which lets its
        steps be recorded and replayed.

    Yields
    ------
    step : int
        The step that was just taken.
    losses : Tensor
        Each trial's training loss at that step.
    """
    first = trials[0]
    will_replay = may_replay and first.can_be_stacked and first.algorithm.static
    if len(trials) > 1 or will_replay:
        stack = Stack(trials)
        updates = stack.steps(steps, interval)
        audit = Audit(trials, stack.adam.weights)
    else:
        updates = first.steps(steps)
        audit = Audit(trials)

    has_after_step = first.algorithm.has("after_step")
    for step in steps:
        for trial in trials:
            trial.network.logged.clear()
            # Adam's moments would not suit the penalty's new weight, so DomainBed clears them.
            if step == trial.hp.get("anneal_steps"):
                trial.network.optimiser.clear()
        losses = next(updates)
        if has_after_step:
            for trial in trials:
                trial.call_hook("after_step", step)
        audit.watch(step, losses, is_last=step == steps[-1])
        # Drop the autograd graph, which would otherwise hold its activations during the next step.
        losses = losses.detach().view(-1)
        yield step, losses


def group_trials(
    trials: Iterable[Trial], max_trials: int = MAX_TRIALS_PER_STACK
) -> Iterator[list[Trial]]:
    """Divide a search's trials into the groups that train together.

    Trials that cannot be stacked are taken from `trials` one at a time. If `trials` is a
    generator, only one large network then needs to be in memory.

    No group has more than `max_trials`. On a GPU, a stack is also limited by the memory that its
    first trial needs, so the trials with the largest batches should come first.
    """
    remaining = iter(trials)
    for trial in remaining:
        on_gpu = trial.device.type == "cuda"
        # A CPU gains from stacking only if the steps can also be replayed.
        stacking_is_faster = on_gpu or trial.algorithm.static
        if not (trial.can_be_stacked and stacking_is_faster):
            yield [trial]
            continue
        if on_gpu:
            yield [trial, *islice(remaining, _trials_that_fit(trial, max_trials) - 1)]
        else:
            yield from _split_by_batch_size([trial, *islice(remaining, max_trials - 1)])


def _trials_that_fit(trial: Trial, max_trials: int) -> int:
    """Return how many trials like this one the GPU has room for, from 1 to `max_trials`."""
    if max_trials == 1:
        return 1
    bytes_per_trial = Stack([trial]).measure_bytes()
    n_trials = int(STACK_MEMORY_FRACTION * usable_bytes() / bytes_per_trial)
    return min(max(1, n_trials), max_trials)


def _split_by_batch_size(trials: list[Trial]) -> Iterator[list[Trial]]:
    """Group trials with similar batch sizes, because a stack pads every batch to its largest.

    A group grows until its padding would cost more than starting another stack.
    """
    batch_rows = {trial: sum(trial.sampler.sizes) for trial in trials}
    largest, *others = sorted(trials, key=lambda trial: batch_rows[trial], reverse=True)
    group = [largest]
    for trial in others:
        padded_rows = batch_rows[group[0]]
        padding = sum(padded_rows - batch_rows[member] for member in (*group, trial))
        first_layer = trial.network.parameters()[0]
        if padding * first_layer.numel() > STACK_OVERHEAD:
            yield group
            group = []
        group.append(trial)
    yield group
