"""ERM++ (Teterwak et al.) is ERM with a warm start of the head, and with averaged weights.

Until `anneal_steps`, only the head is trained, at `linear_lr`. The training loop then resets Adam,
and the whole network is trained. The evaluated weights are a running mean, which starts at about
1.2 times `anneal_steps`.
"""

import torch
from torch import Tensor

from dgflow.training.batch import Batch, State
from dgflow.training.learner import Tensors, running_mean
from dgflow.training.network import LiveNetwork
from dgflow.training.search import Hyperparameters, Like, fixed

NAME = "ERM++"
RELEASE = 1, "2bddd426bf26"
IGNORES = ("anchor", "group_by")

# DomainBed's `linear_steps` of 500 and `sma_start_iter` of 600 come to these steps, counted from 0.
FIRST_FULL_STEP = 501
FIRST_AVERAGED_STEP = 598

SEARCH = {"linear_lr": Like("lr"), "anneal_steps": fixed(FIRST_FULL_STEP)}
LIMITS = {"linear_lr": {"above": 0}, "anneal_steps": {"at least": 0}}


def loss(network: LiveNetwork, batch: Batch, hp: Hyperparameters, state: State) -> Tensor:
    """Return the mean loss. During the warm start, its gradient reaches only the head."""
    is_warm_start = bool(batch.step < hp["anneal_steps"])
    network.configure(lr=hp["linear_lr"] if is_warm_start else hp["lr"])
    with torch.set_grad_enabled(not is_warm_start):
        features = network.features(batch.x)
    return batch.mean(batch.losses(network.classify(features)))


def after_step(network: LiveNetwork, step: int, hp: Hyperparameters, state: State) -> None:
    """Add the latest weights to the mean, whose start moves in proportion to `anneal_steps`."""
    first_step = round(hp["anneal_steps"] * FIRST_AVERAGED_STEP / FIRST_FULL_STEP)
    count = step - first_step + 1
    if count > 0:
        state["mean"] = running_mean(state.get("mean"), network.parameters(), count)


def evaluated_weights(network: LiveNetwork, hp: Hyperparameters, state: State) -> Tensors:
    """Return the mean weights, or the current ones if averaging has not begun."""
    return state.get("mean", network.parameters())
