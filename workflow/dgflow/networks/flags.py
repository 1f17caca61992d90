"""Flags what has gone wrong in a network's trials, judging from what its run has stored."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from dgflow.core.store import Arrays
from dgflow.evaluation.decision import LEAST_VARIETY
from dgflow.evaluation.metrics import Labels
from dgflow.networks.jobs import NetworkRun, TrialSummary

FLAG_RULES = 2
"""Raise this when the rules change. Runs flagged by other rules are judged again, not redone."""
EXPLOSION_FACTOR = 100
"""A trial has exploded if its validation loss ever reaches this many times the usual one."""


def flag_trials(run: NetworkRun, arrays: Arrays) -> NetworkRun:
    """Return the run with the flags that today's rules give its trials."""
    held_out = [run.domains.index(name) for name in run.split.held_out]
    is_source = ~np.isin(arrays["domain"], held_out)
    majority_share = _largest_share(arrays["labels"][is_source])

    trials = []
    for trial in run.trials:
        flags = []
        if any(scores.loss is None for scores in trial.checkpoints):
            flags.append("diverged")
        elif _has_exploded(trial, arrays[f"trial{trial.trial}/losses"], len(run.classes)):
            flags.append("exploded")
        last_predictions = arrays[f"trial{trial.trial}/predictions"][-1, is_source]
        if trial.checkpoint_at(trial.best_step).pooled <= majority_share:
            flags.append("no_better_than_majority")
        elif _has_collapsed(trial, last_predictions, majority_share):
            flags.append("collapsed")
        trials.append(replace(trial, flags=flags))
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


def _has_exploded(trial: TrialSummary, losses: np.ndarray, n_classes: int) -> bool:
    # The first loss is the untrained network's, which unscaled features can make large.
    usual_loss = max(math.log(n_classes), trial.checkpoints[0].loss or 0)
    return losses.mean(axis=1, dtype=float).max() > EXPLOSION_FACTOR * usual_loss


def _has_collapsed(trial: TrialSummary, last_predictions: Labels, majority_share: float) -> bool:
    """Return whether it ends with nearly one answer for all, or has lost most of what it learnt."""
    if 1 - _largest_share(last_predictions) < LEAST_VARIETY * (1 - majority_share):
        return True
    best = max(scores.pooled for scores in trial.checkpoints)
    last = trial.checkpoints[-1].pooled
    noise = 2 * math.sqrt(best * (1 - best) / len(last_predictions))
    return best - last > max((best - majority_share) / 2, noise)


def _largest_share(classes: Labels) -> float:
    _, counts = np.unique(classes, return_counts=True)
    return float(counts.max() / len(classes))
