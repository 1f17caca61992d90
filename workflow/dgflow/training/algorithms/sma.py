"""Simple moving average (Arpit et al.): evaluates the mean of the weights since an early step."""

from dgflow.training.batch import State
from dgflow.training.learner import Tensors, running_mean
from dgflow.training.network import LiveNetwork
from dgflow.training.search import Hyperparameters, Whole, fixed

NAME = "SMA"
PLACE = 27
RELEASE = 1, "917f33304926"
IGNORES = ("anchor", "group_by")
STACKABLE = True
SEARCH = {"average_from": Whole(fixed(100))}
LIMITS = {"average_from": {"at least": 0}}


def after_step(network: LiveNetwork, step: int, hp: Hyperparameters, state: State) -> None:
    if (count := step - hp["average_from"] + 1) > 0:
        state["mean"] = running_mean(state.get("mean"), network.parameters(), count)


def evaluated_weights(network: LiveNetwork, hp: Hyperparameters, state: State) -> Tensors:
    return state.get("mean", network.parameters())
