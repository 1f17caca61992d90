"""MM-REx (Krueger et al.): the worst mixture whose weights may fall to a negative floor α."""

from torch import Tensor

from dgflow.training.batch import Batch, Network, State
from dgflow.training.risks import risks_of
from dgflow.training.search import Hyperparameters, Uniform

NAME = "MMREx"
PLACE = 12
RELEASE = 1, "886bb4bea8db"
IGNORES = ("anchor",)
BATCHES = ("balanced",)
STACKABLE = True
STATIC_LOSS = True
COMPARES_DOMAINS = True
SEARCH = {"floor": Uniform(-0.5, -2, 0)}
LIMITS = {"floor": {"at most": 0}}


def loss(network: Network, batch: Batch, hp: Hyperparameters, state: State) -> Tensor:
    risks = risks_of(network, batch)
    floors = hp["floor"] * (risks.weights > 0).to(risks.weights)
    worst = floors @ risks.groups + (1 - floors.sum()) * risks.groups.max()
    return risks.mean + worst - risks.weights @ risks.groups
