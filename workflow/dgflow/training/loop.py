"""The one training loop, for heads on frozen features and for whole backbones."""

from collections.abc import Iterator, Sequence

from torch import Tensor

from dgflow.training.stack import Stack
from dgflow.training.trial import Examples, Trial


def train(
    trials: Sequence[Trial], examples: Examples, steps: range
) -> Iterator[tuple[int, Tensor]]:
    """Trains one trial, or several stacked. After each update, yields its step and the losses."""
    stack = Stack(trials) if len(trials) > 1 else None
    feeds = zip(*(trial.batches(examples, steps) for trial in trials), strict=True)
    for step, drawn in zip(steps, feeds, strict=True):
        for trial in trials:
            # Adam's moments would not fit the penalty's new weight, so DomainBed clears them.
            if step == trial.hp.get("anneal_steps"):
                trial.optimiser.reset()
        losses = stack.losses(drawn) if stack else trials[0].loss(*drawn[0])
        (losses.sum() if stack else losses).backward()
        for trial in trials:
            trial.optimiser.step()
        yield step, losses.detach().view(-1)
