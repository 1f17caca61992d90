"""Risk variance penalisation (Xie et al.): R + λ√V, with domains weighed equally."""

from torch import Tensor

from dgflow.training.batch import Batch, Network, State
from dgflow.training.risks import risks_of, variance_penalty
from dgflow.training.search import Hyperparameters, LogUniform

NAME = "RVP"
PLACE = 8
RELEASE = 1, "b58eac3f517c"
IGNORES = ("anchor",)
STACKABLE = True
STATIC_LOSS = True
COMPARES_DOMAINS = True
SEARCH = {"lambda": LogUniform(0.3, 0.01, 10)}
LIMITS = {"lambda": {"at least": 0}}


def loss(network: Network, batch: Batch, hp: Hyperparameters, state: State) -> Tensor:
    risks = risks_of(network, batch)
    return risks.mean + hp["lambda"] * variance_penalty(risks.groups, risks.weights)
