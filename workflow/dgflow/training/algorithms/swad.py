"""SWAD (Cha et al.): the mean of the weights while the validation loss stays in its valley."""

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
PLACE = 28
RELEASE = 1, "847e5a8ccc71"
IGNORES = ("anchor", "group_by")
STACKABLE = True
CHECKPOINT_INTERVAL = 100
SELECTS_LAST = True
SEARCH = {"n_start": Whole(fixed(3)), "n_end": Whole(fixed(6)), "tolerance": fixed(0.3)}
LIMITS = {"n_start": {"at least": 1}, "n_end": {"at least": 1}, "tolerance": {"at least": 0}}


def before_training(
    network: LiveNetwork, sources: Sources, hp: Hyperparameters, state: State
) -> None:
    # A stretch is the steps between two validations. Only the recent can still join the valley.
    state.update(stretch=None, steps=0, losses=[], recent={}, mean=None, joined=0)


def after_step(network: LiveNetwork, step: int, hp: Hyperparameters, state: State) -> None:
    state["steps"] += 1
    state["stretch"] = running_mean(state["stretch"], network.parameters(), state["steps"])


def after_validation(
    network: LiveNetwork, validation: Validation, hp: Hyperparameters, state: State
) -> None:
    losses, recent = state["losses"], state["recent"]
    recent[len(losses)], state["steps"] = state["stretch"], 0
    losses.append(validation.loss)
    for index in valley(losses, hp["n_start"], hp["n_end"], hp["tolerance"])[state["joined"] :]:
        state["joined"] += 1
        state["mean"] = running_mean(state["mean"], recent.pop(index), state["joined"])
    recent.pop(len(losses) - max(hp["n_start"], hp["n_end"]), None)


def evaluated_weights(network: LiveNetwork, hp: Hyperparameters, state: State) -> Tensors:
    return state["mean"] or state["stretch"]


def valley(losses: Sequence[float], n_start: int, n_end: int, tolerance: float) -> range:
    """The stretches to average, given the validation loss at the end of each so far."""
    for low in range(len(losses) - n_start + 1):
        window = losses[low : low + n_start]
        if math.isfinite(threshold := (1 + tolerance) * fmean(window)) and window[0] == min(window):
            break
    else:
        return range(0)
    first = last = low
    while first > max(0, low - (n_end - n_start)) and losses[first - 1] <= threshold:
        first -= 1
    for index in range(low + 1, len(losses)):
        # After `n_end` in a row above the threshold, the valley is closed for good.
        if index - last <= n_end and losses[index] <= threshold:
            last = index
    return range(first, last + 1)
