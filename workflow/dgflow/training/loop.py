"""The one training loop, for heads on frozen features and for whole backbones."""

from collections.abc import Iterator, Sequence

from torch import Tensor

from dgflow.training.audit import Audit
from dgflow.training.stack import Stack
from dgflow.training.trial import Trial


def train(trials: Sequence[Trial], steps: range) -> Iterator[tuple[int, Tensor]]:
    """Trains one trial, or several stacked. After each update, yields its step and the losses."""
    stack, audit = Stack(trials) if len(trials) > 1 else None, Audit(trials)
    feeds = zip(*(trial.batches(steps) for trial in trials), strict=True)
    for step, drawn in zip(steps, feeds, strict=True):
        for trial in trials:
            # Adam's moments would not fit the penalty's new weight, so DomainBed clears them.
            if step == trial.hp.get("anneal_steps"):
                trial.network.optimiser.moments = []
        losses = stack.step(drawn) if stack else trials[0].step(*drawn[0])
        for trial in trials:
            trial.call("after_step", step)
        audit.watch(step, losses, is_last=step == steps[-1])
        # Its graph would otherwise hold the activations all through the next step.
        losses = losses.detach().view(-1)
        yield step, losses
