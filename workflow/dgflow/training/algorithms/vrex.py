"""V-REx (Krueger et al.) penalises the variance of the domains' risks.

With R and V the mean and the variance of the domains' risks, all weighed equally:

    loss = R + λ V

λ is 1 until `anneal_steps`.
"""

from torch import Tensor

from dgflow.training.batch import Batch, Network, State
from dgflow.training.risks import annealed_lambda, risks_of, variance_penalty
from dgflow.training.search import Hyperparameters, LogUniform

NAME = "VREx"
RELEASE = 1, "80342059ad26"
IGNORES = ("anchor",)
STACKABLE = True
STATIC_LOSS = True
COMPARES_DOMAINS = True
SEARCH = {"lambda": LogUniform(10, 0.1, 1e5), "anneal_steps": LogUniform(500, 1, 1e4)}
LIMITS = {"lambda": {"at least": 0}, "anneal_steps": {"at least": 0}}


def loss(network: Network, batch: Batch, hp: Hyperparameters, state: State) -> Tensor:
    """Return the mean risk plus a multiple of the risks' variance."""
    risks = risks_of(network, batch)
    variance = variance_penalty(risks.groups, risks.weights, root=False)
    network.log(risk=risks.mean, penalty=variance)
    return risks.mean + annealed_lambda(hp, batch.step) * variance
