"""Weighting correction, the variance paper's method, is RVP with unequal weights for the domains.

The weights q are the domains' shares of the training examples, or the config's `anchor`:

    R = Σ q_e R_e
    V = Σ q_e (R_e − R)²
    loss = R + λ √V
"""

from torch import Tensor

from dgflow.training.batch import Batch, Network, State
from dgflow.training.risks import risks_of, variance_penalty
from dgflow.training.search import Hyperparameters, LogUniform

NAME = "WeightingCorrection"
RELEASE = 1, "868e2206fd69"
BATCHES = ("proportional",)
STACKABLE = True
STATIC_LOSS = True
COMPARES_DOMAINS = True
SEARCH = {"lambda": LogUniform(0.3, 0.01, 10)}
LIMITS = {"lambda": {"at least": 0}}


def loss(network: Network, batch: Batch, hp: Hyperparameters, state: State) -> Tensor:
    """Return the weighted mean risk plus a multiple of the weighted standard deviation."""
    risks = risks_of(network, batch, anchored=True)
    standard_deviation = variance_penalty(risks.groups, risks.weights)
    network.log(risk=risks.mean, penalty=standard_deviation)
    return risks.mean + hp["lambda"] * standard_deviation
