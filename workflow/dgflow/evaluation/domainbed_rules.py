"""DomainBed's three rules for which accuracy selects a trial and a checkpoint."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from dgflow.evaluation.selection import best_index


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """The accuracies of one trial at one step.

    Attributes
    ----------
    held_out : frozenset of str
        The domains that the trial did not train on.
    trial, step : int
    train : mapping
        The accuracy on the larger part of each held-out domain.
    test : mapping
        The accuracy on the smaller part of every domain.
    """

    held_out: frozenset[str]
    trial: int
    step: int
    train: Mapping[str, float]
    test: Mapping[str, float]


def select(rule: str, checkpoints: Iterable[Checkpoint], target: str) -> Checkpoint | None:
    """Return the checkpoint that a rule selects for one held-out domain.

    As in DomainBed, scores are compared exactly, and ties go to the last trial and then to the
    earliest step.

    Parameters
    ----------
    rule : {"training_domain", "leave_one_domain_out", "oracle"}
    checkpoints : iterable of Checkpoint
        All checkpoints of one algorithm and seed.
    target : str
        The held-out domain.

    Returns
    -------
    Checkpoint or None
        One that holds out `target` alone, or None if the rule can score none of those.
    """
    related = [checkpoint for checkpoint in checkpoints if target in checkpoint.held_out]
    candidates = [checkpoint for checkpoint in related if len(checkpoint.held_out) == 1]
    if rule == "training_domain":
        scores = _training_domain_scores(candidates, target)
    elif rule == "oracle":
        scores = _oracle_scores(candidates, target)
    else:
        scores = _leave_one_domain_out_scores(candidates, related, target)
    if not scores:
        return None
    scored = list(scores)
    later_trial = [checkpoint.trial for checkpoint in scored]
    earlier_step = [-checkpoint.step for checkpoint in scored]
    return scored[best_index(list(scores.values()), later_trial, earlier_step, tolerance=0)]


def _training_domain_scores(
    candidates: Sequence[Checkpoint], target: str
) -> dict[Checkpoint, float]:
    """Score each checkpoint by its mean validation accuracy on the source domains."""
    scores = {}
    for checkpoint in candidates:
        accuracies = [value for domain, value in checkpoint.test.items() if domain != target]
        scores[checkpoint] = fmean(accuracies)
    return scores


def _oracle_scores(candidates: Sequence[Checkpoint], target: str) -> dict[Checkpoint, float]:
    """Score each trial's last checkpoint by its accuracy on a part of the held-out domain."""
    last_step = max((checkpoint.step for checkpoint in candidates), default=0)
    return {
        checkpoint: checkpoint.test[target]
        for checkpoint in candidates
        if checkpoint.step == last_step
    }


def _leave_one_domain_out_scores(
    candidates: Sequence[Checkpoint], related: Sequence[Checkpoint], target: str
) -> dict[Checkpoint, float]:
    """Score each checkpoint by the runs of the same trial that also left out one source."""
    left_out_accuracies = defaultdict(list)
    for checkpoint in related:
        if len(checkpoint.held_out) == 2:
            (source,) = checkpoint.held_out - {target}
            left_out_accuracies[checkpoint.trial, checkpoint.step].append(checkpoint.train[source])
    scores = {}
    for checkpoint in candidates:
        accuracies = left_out_accuracies[checkpoint.trial, checkpoint.step]
        n_sources = len(checkpoint.test) - 1
        if len(accuracies) == n_sources:
            scores[checkpoint] = fmean(accuracies)
    return scores
