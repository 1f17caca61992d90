"""SWAD (Cha et al.) is an add-on that averages the weights while the validation loss is low.

A *stretch* is the steps between two validations. The *valley* is a run of stretches around the
first minimum of the validation loss; `valley` gives the exact rule.

    evaluated weights = mean over the valley's stretches of each stretch's mean weights
"""

import math
from collections.abc import Sequence
from statistics import fmean

from dgflow.training.batch import State
from dgflow.training.examples import Sources
from dgflow.training.hooks import Validation
from dgflow.training.learner import Tensors, running_mean
from dgflow.training.network import LiveNetwork
from dgflow.training.search import Hyperparameters, Whole, fixed

NAME = "SWAD"
RELEASE = 1, "8758eae3f593"
IGNORES = ("anchor", "group_by")
STACKABLE = True
CHECKPOINT_INTERVAL = 100
SELECTS_LAST = True
SEARCH = {"n_start": Whole(fixed(3)), "n_end": Whole(fixed(6)), "tolerance": fixed(0.3)}
LIMITS = {"n_start": {"at least": 1}, "n_end": {"at least": 1}, "tolerance": {"at least": 0}}


def before_training(
    network: LiveNetwork, sources: Sources, hp: Hyperparameters, state: State
) -> None:
    """Start with no stretch and no valley."""
    # These are the mean weights of the current stretch, and its number of steps so far.
    state["stretch"] = None
    state["steps"] = 0
    # This is the validation loss at the end of each stretch.
    state["losses"] = []
    # These are the mean weights of the stretches that could still join the valley, by index.
    state["recent"] = {}
    # These are the mean weights of the valley, and the number of stretches that have joined it.
    state["mean"] = None
    state["joined"] = 0


def after_step(network: LiveNetwork, step: int, hp: Hyperparameters, state: State) -> None:
    """Add the latest weights to the current stretch's mean."""
    state["steps"] += 1
    state["stretch"] = running_mean(state["stretch"], network.parameters(), state["steps"])


def after_validation(
    network: LiveNetwork, validation: Validation, hp: Hyperparameters, state: State
) -> None:
    """End the current stretch, and add to the valley's mean any stretches that now belong."""
    losses = state["losses"]
    recent = state["recent"]
    recent[len(losses)] = state["stretch"]
    losses.append(validation.loss)
    state["steps"] = 0

    in_valley = valley(losses, hp["n_start"], hp["n_end"], hp["tolerance"])
    for index in in_valley[state["joined"] :]:
        state["joined"] += 1
        state["mean"] = running_mean(state["mean"], recent.pop(index), state["joined"])

    # A stretch this old can no longer join, so its weights are freed.
    recent.pop(len(losses) - max(hp["n_start"], hp["n_end"]), None)


def evaluated_weights(network: LiveNetwork, hp: Hyperparameters, state: State) -> Tensors:
    """Return the valley's mean weights, or the last stretch's if there is no valley yet."""
    return state["mean"] or state["stretch"]


def valley(losses: Sequence[float], n_start: int, n_end: int, tolerance: float) -> range:
    """Return the indices of the stretches to average.

    Parameters
    ----------
    losses : sequence of float
        The validation loss at the end of each stretch so far.
    n_start : int
        The valley's bottom is the first loss that is the lowest of the `n_start` starting there.
    n_end : int
        The valley closes for good after this many losses in a row above the threshold. It also
        reaches back over at most `n_end - n_start` stretches before its bottom.
    tolerance : float
        The threshold is this fraction above the mean of the `n_start` losses at the bottom.
    """
    for bottom in range(len(losses) - n_start + 1):
        window = losses[bottom : bottom + n_start]
        threshold = (1 + tolerance) * fmean(window)
        if math.isfinite(threshold) and window[0] == min(window):
            return _widen(losses, bottom, threshold, n_start, n_end)
    return range(0)


def _widen(
    losses: Sequence[float], bottom: int, threshold: float, n_start: int, n_end: int
) -> range:
    """Extend the valley from its bottom, first backwards and then forwards."""
    earliest = max(0, bottom - (n_end - n_start))
    first = bottom
    while first > earliest and losses[first - 1] <= threshold:
        first -= 1

    last = bottom
    for index in range(bottom + 1, len(losses)):
        if index - last > n_end:
            break
        if losses[index] <= threshold:
            last = index
    return range(first, last + 1)
