"""DomainBed's three rules for choosing a trial and a checkpoint."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean


@dataclass(frozen=True)
class Checkpoint:
    """Accuracies by domain. `train` has the held-out domains, and `test` has every domain."""

    held_out: frozenset[str]
    trial: int
    step: int
    train: Mapping[str, float]
    test: Mapping[str, float]

    @property
    def validation(self) -> float:
        return fmean(value for domain, value in self.test.items() if domain not in self.held_out)


def select(rule: str, checkpoints: Iterable[Checkpoint], target: str) -> Checkpoint | None:
    """The chosen checkpoint among those that hold out `target` alone; None if none can be scored.

    Ties go to the earliest step within a trial, and to the last trial.
    """
    related = [checkpoint for checkpoint in checkpoints if target in checkpoint.held_out]
    own = [checkpoint for checkpoint in related if len(checkpoint.held_out) == 1]
    if rule == "training_domain":
        scored = [(checkpoint.validation, checkpoint) for checkpoint in own]
    elif rule == "oracle":
        last = max((checkpoint.step for checkpoint in own), default=0)
        scored = [
            (checkpoint.test[target], checkpoint) for checkpoint in own if checkpoint.step == last
        ]
    else:
        scored = _scored_by_leaving_out(own, related, target)
    best = max(scored, key=lambda pair: (pair[0], pair[1].trial, -pair[1].step), default=None)
    return best[1] if best else None


def _scored_by_leaving_out(
    own: Sequence[Checkpoint], related: Sequence[Checkpoint], target: str
) -> list[tuple[float, Checkpoint]]:
    left_out: dict[tuple[int, int], list[float]] = defaultdict(list)
    for checkpoint in related:
        if len(checkpoint.held_out) == 2:
            (domain,) = checkpoint.held_out - {target}
            left_out[checkpoint.trial, checkpoint.step].append(checkpoint.train[domain])
    pairs = ((left_out[checkpoint.trial, checkpoint.step], checkpoint) for checkpoint in own)
    return [(fmean(scores), c) for scores, c in pairs if len(scores) == len(c.test) - 1]
