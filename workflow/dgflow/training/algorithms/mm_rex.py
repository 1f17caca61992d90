"""MM-REx (Krueger et al.) minimises the risk of the worst extrapolated mixture of domains.

A mixture's weights sum to 1, and each may fall to a negative floor α. The worst mixture puts α on
each of the n domains, and the rest on the one with the highest risk:

    loss = α · Σ R_e + (1 − n α) · max R_e
"""

from torch import Tensor

from dgflow.training.batch import Batch, Network, State
from dgflow.training.risks import risks_of
from dgflow.training.search import Hyperparameters, Uniform

NAME = "MMREx"
RELEASE = 1, "6182ed761f21"
IGNORES = ("anchor",)
BATCHES = ("balanced",)
STACKABLE = True
STATIC_LOSS = True
COMPARES_DOMAINS = True
SEARCH = {"floor": Uniform(-0.5, -2, 0)}
LIMITS = {"floor": {"at most": 0}}


def loss(network: Network, batch: Batch, hp: Hyperparameters, state: State) -> Tensor:
    """Return the risk of the worst mixture."""
    risks = risks_of(network, batch)
    # When the groups are classes, the batch may lack some of them.
    is_present = (risks.weights > 0).to(risks.weights)
    floors = hp["floor"] * is_present
    worst_risk = floors @ risks.groups + (1 - floors.sum()) * risks.groups.max()
    # When the groups are domains, the first and last terms cancel.
    return risks.mean + worst_risk - risks.weights @ risks.groups
