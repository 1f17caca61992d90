"""Risk variance penalisation (Xie et al.) penalises the spread of the domains' risks.

With R and V the mean and the variance of the domains' risks, all weighed equally:

    loss = R + λ √V
"""

from torch import Tensor

from dgflow.training.batch import Batch, Network, State
from dgflow.training.risks import risks_of, variance_penalty
from dgflow.training.search import Hyperparameters, LogUniform

NAME = "RVP"
RELEASE = 1, "2a550f1247b1"
IGNORES = ("anchor",)
STACKABLE = True
STATIC_LOSS = True
COMPARES_DOMAINS = True
SEARCH = {"lambda": LogUniform(0.3, 0.01, 10)}
LIMITS = {"lambda": {"at least": 0}}


def loss(network: Network, batch: Batch, hp: Hyperparameters, state: State) -> Tensor:
    """Return the mean risk plus a multiple of the risks' standard deviation."""
    risks = risks_of(network, batch)
    standard_deviation = variance_penalty(risks.groups, risks.weights)
    network.log(risk=risks.mean, penalty=standard_deviation)
    return risks.mean + hp["lambda"] * standard_deviation
