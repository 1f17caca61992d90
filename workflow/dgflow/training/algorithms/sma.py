"""The simple moving average (Arpit et al.) is an add-on that evaluates averaged weights.

The evaluated weights are the mean of the weights after each step since `average_from`.
"""

from dgflow.training.batch import State
from dgflow.training.learner import Tensors, running_mean
from dgflow.training.network import LiveNetwork
from dgflow.training.search import Hyperparameters, Whole, fixed

NAME = "SMA"
RELEASE = 1, "8040b98052b1"
IGNORES = ("anchor", "group_by")
STACKABLE = True
SEARCH = {"average_from": Whole(fixed(100))}
LIMITS = {"average_from": {"at least": 0}}


def after_step(network: LiveNetwork, step: int, hp: Hyperparameters, state: State) -> None:
    """Add the latest weights to the mean, once averaging has begun."""
    count = step - hp["average_from"] + 1
    if count > 0:
        state["mean"] = running_mean(state.get("mean"), network.parameters(), count)


def evaluated_weights(network: LiveNetwork, hp: Hyperparameters, state: State) -> Tensors:
    """Return the mean weights, or the current ones if averaging has not begun."""
    return state.get("mean", network.parameters())
