"""Flags what has gone wrong in a network's trials, judging from what its run has stored."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

import numpy as np

from dgflow.core.store import Arrays
from dgflow.evaluation.decision import LEAST_VARIETY
from dgflow.evaluation.metrics import Labels
from dgflow.networks.jobs import NetworkRun, Scores
from dgflow.networks.targets import Amounts

FLAG_RULES = 3
"""Raise this when the rules change. Runs flagged by other rules are judged again, not redone."""
EXPLOSION_FACTOR = 100
"""A trial has exploded if its validation loss ever reaches this many times the usual one."""
LEAST_SPREAD = 0.01
"""A regression has collapsed if its predictions spread less than this, in standardised units."""


@dataclass(frozen=True)
class Curve(ABC):
    """One trial's results on the source domains' held-back examples, at each of its checkpoints.

    Attributes
    ----------
    checkpoints : list of Scores
    losses : array of shape (checkpoints,)
    predictions : array of shape (checkpoints, examples)
        The encoded predictions.
    """

    NO_BETTER_FLAG: ClassVar[str]
    """The flag of a trial that does not beat the constant answer."""

    checkpoints: list[Scores]
    losses: np.ndarray
    predictions: np.ndarray

    def flags(self, best: int) -> list[str]:
        """Return the trial's flags, given the index of its best checkpoint.

        What happens after that checkpoint does not harm the selected model, so it is no failure.
        But if the best is the untrained network, the trial is judged on its whole course.
        """
        last = len(self.checkpoints) - 1
        # A network that starts from a fitted head is already good at its first checkpoint.
        halfway_to_perfect = (self._perfect_score + self._constant_score) / 2
        is_untrained = best == 0 and self.checkpoints[0].pooled < halfway_to_perfect
        judged = last if is_untrained else best
        flags = []
        if self._has_diverged(judged):
            flags.append("diverged")
        elif self._has_exploded(judged):
            flags.append("exploded")
        if self.checkpoints[best].pooled <= self._constant_score:
            flags.append(self.NO_BETTER_FLAG)
        elif self._gives_one_answer(judged) or self._has_lost_its_lead(judged):
            flags.append("collapsed")

        breaks_down = (
            self._has_diverged(last) or self._has_exploded(last) or self._gives_one_answer(last)
        )
        if breaks_down and not flags:
            flags.append("unstable")
        return flags

    def _has_diverged(self, index: int) -> bool:
        return any(scores.loss is None for scores in self.checkpoints[: index + 1])

    def _has_exploded(self, index: int) -> bool:
        # The first loss is the untrained network's, which unscaled features can make large.
        usual_loss = max(self._guessing_loss, self.checkpoints[0].loss or 0)
        return self.losses[: index + 1].max() > EXPLOSION_FACTOR * usual_loss

    def _has_lost_its_lead(self, index: int) -> bool:
        """Return whether a checkpoint has lost most of an earlier lead over the constant answer."""
        # The peak is the checkpoint that selection prefers, which weighs all domains equally.
        peak = max(self.checkpoints[: index + 1], key=lambda scores: scores.validation).pooled
        noise = 2 * math.sqrt(self._example_variance(peak) / self.predictions.shape[1])
        return peak - self.checkpoints[index].pooled > max((peak - self._constant_score) / 2, noise)

    @property
    @abstractmethod
    def _perfect_score(self) -> float:
        """The score of a network that makes no mistake."""

    @property
    @abstractmethod
    def _constant_score(self) -> float:
        """The score of giving every example the same answer."""

    @property
    @abstractmethod
    def _guessing_loss(self) -> float:
        """The loss of a network whose outputs are all zero."""

    @abstractmethod
    def _example_variance(self, score: float) -> float:
        """Return the variance of the examples' scores, given their mean."""

    @abstractmethod
    def _gives_one_answer(self, index: int) -> bool:
        """Return whether a checkpoint predicts nearly the same for every example."""


@dataclass(frozen=True)
class ClassificationCurve(Curve):
    """The curve of a trial whose scores are accuracies.

    Attributes
    ----------
    n_classes : int
    majority_share : float
        The share of the examples that is in the commonest class.
    """

    NO_BETTER_FLAG = "no_better_than_majority"

    n_classes: int
    majority_share: float

    @property
    def _perfect_score(self) -> float:
        return 1

    @property
    def _constant_score(self) -> float:
        return self.majority_share

    @property
    def _guessing_loss(self) -> float:
        return math.log(self.n_classes)

    def _example_variance(self, score: float) -> float:
        return score * (1 - score)

    def _gives_one_answer(self, index: int) -> bool:
        variety = 1 - _largest_share(self.predictions[index])
        return variety < LEAST_VARIETY * (1 - self.majority_share)


@dataclass(frozen=True)
class RegressionCurve(Curve):
    """The curve of a trial whose scores are minus its MAE. The constant is the training mean.

    Attributes
    ----------
    target : Amounts
    labels : array of shape (examples,)
    """

    NO_BETTER_FLAG = "no_better_than_constant"

    target: Amounts
    labels: np.ndarray

    @property
    def _perfect_score(self) -> float:
        return 0

    @property
    def _constant_score(self) -> float:
        return -float(np.abs(self.labels - self.target.mean).mean())

    @property
    def _guessing_loss(self) -> float:
        return float(np.square(self.target.encode(self.labels), dtype=float).mean())

    def _example_variance(self, score: float) -> float:
        # This holds for errors with a Laplace distribution, and is generous for a normal one.
        return score**2

    def _gives_one_answer(self, index: int) -> bool:
        predictions = self.predictions[index].astype(float)
        return np.isfinite(predictions).all() and predictions.std() < LEAST_SPREAD


def flag_trials(run: NetworkRun, arrays: Arrays) -> NetworkRun:
    """Return the run with the flags that today's rules give its trials."""
    held_out = [run.domains.index(name) for name in run.split.held_out]
    is_source = ~np.isin(arrays["domain"], held_out)
    labels = arrays["labels"][is_source]

    trials = []
    for trial in run.trials:
        losses = arrays[f"trial{trial.trial}/losses"].mean(axis=1, dtype=float)
        predictions = arrays[f"trial{trial.trial}/predictions"][:, is_source]
        curve: Curve
        if run.amounts:
            curve = RegressionCurve(trial.checkpoints, losses, predictions, run.amounts, labels)
        else:
            curve = ClassificationCurve(
                trial.checkpoints, losses, predictions, len(run.classes), _largest_share(labels)
            )
        best = trial.checkpoints.index(trial.checkpoint_at(trial.best_step))
        trials.append(replace(trial, flags=curve.flags(best)))
    return replace(run, trials=tuple(trials), flag_rules=FLAG_RULES)


def read_run(path: Path) -> NetworkRun:
    """Read a network's run, with the flags that today's rules give it."""
    run = NetworkRun.read(path)
    if run.flag_rules == FLAG_RULES:
        return run
    names = ["domain", "labels"]
    for trial in run.trials:
        names += [f"trial{trial.trial}/losses", f"trial{trial.trial}/predictions"]
    return flag_trials(run, run.arrays(*names))


def _largest_share(classes: Labels) -> float:
    _, counts = np.unique(classes, return_counts=True)
    return float(counts.max() / len(classes))
