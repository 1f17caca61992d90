"""What can go wrong in a trial, judged from what its run has stored."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from dgflow.core.store import Arrays
from dgflow.networks.jobs import NetworkRun, TrialSummary

FLAG_RULES = 2
"""Raised when the rules change. Runs that were flagged by others are judged again, not redone."""
EXPLOSION = 100
LEAST_VARIETY = 0.1


def flagged(run: NetworkRun, arrays: Arrays) -> NetworkRun:
    held_out = [run.domains.index(name) for name in run.settings.split.held_out]
    validates = ~np.isin(arrays["domain"], held_out)
    majority, trials = _largest_share(arrays["labels"][validates]), []
    for trial in run.trials:
        losses, said = (arrays[f"trial{trial.trial}/{n}"] for n in ("losses", "predictions"))
        best = next(scores for scores in trial.checkpoints if scores.step == trial.best_step)
        diverged = any(scores.loss is None for scores in trial.checkpoints)
        # The first loss is the untrained network's, which unscaled features can make large.
        usual = max(math.log(len(run.classes)), trial.checkpoints[0].loss or 0)
        has_learnt = best.pooled > majority
        faults = {
            "diverged": diverged,
            "exploded": not diverged and losses.mean(axis=1, dtype=float).max() > EXPLOSION * usual,
            "collapsed": has_learnt and _has_collapsed(trial, said[-1, validates], majority),
            "no_better_than_majority": not has_learnt,
        }
        trials.append(replace(trial, flags=[name for name, found in faults.items() if found]))
    return replace(run, trials=trials, flag_rules=FLAG_RULES)


def read_run(path: Path) -> NetworkRun:
    """With the flags that today's rules give it."""
    if (run := NetworkRun.read(path)).flag_rules == FLAG_RULES:
        return run
    own = (f"trial{t.trial}/{name}" for t in run.trials for name in ("losses", "predictions"))
    return flagged(run, run.arrays("domain", "labels", *own))


def _has_collapsed(trial: TrialSummary, last_said: np.ndarray, majority: float) -> bool:
    """Whether it ends with nearly one answer for all, or has lost most of its lead over that."""
    if 1 - _largest_share(last_said) < LEAST_VARIETY * (1 - majority):
        return True
    best, last = max(scores.pooled for scores in trial.checkpoints), trial.checkpoints[-1].pooled
    noise = 2 * math.sqrt(best * (1 - best) / len(last_said))
    return best - last > max((best - majority) / 2, noise)


def _largest_share(classes: np.ndarray) -> float:
    return float(np.unique(classes, return_counts=True)[1].max() / len(classes))
