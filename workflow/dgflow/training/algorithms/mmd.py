"""MMD (Li et al.) matches the distributions of the domains' features.

With k(x, y) = Σ exp(−c ‖x − y‖²) over the bandwidths c, and means taken over pairs of examples:

    MMD²(a, b) = mean k(a, a) + mean k(b, b) − 2 · mean k(a, b)
    loss = risk + γ · mean MMD² over all pairs of domains
"""

from torch import Tensor

from dgflow.training.batch import Batch, Network, State
from dgflow.training.risks import kernels_and_slope, mean_pair_distance
from dgflow.training.search import Hyperparameters, LogUniform

NAME = "MMD"
RELEASE = 1, "9fb5da130dcb"
IGNORES = ("anchor", "group_by")
BATCHES = ("balanced",)
STACKABLE = True
STATIC_LOSS = True
COMPARES_DOMAINS = True
SEARCH = {"gamma": LogUniform(1, 0.1, 10)}
LIMITS = {"gamma": {"at least": 0}}

BANDWIDTHS = (1e-3, 1e-2, 1e-1, 1, 10, 100, 1000)


def loss(network: Network, batch: Batch, hp: Hyperparameters, state: State) -> Tensor:
    """Return the risk plus the mean discrepancy between the domains' features."""
    features = network.features(batch.x)
    penalty = _mean_discrepancy(features, batch.layout.averaging)
    risk = batch.mean(batch.losses(network.classify(features)))
    network.log(risk=risk, penalty=penalty)
    return risk + hp["gamma"] * penalty


def _mean_discrepancy(features: Tensor, averaging: Tensor) -> Tensor:
    """Return the mean MMD² over pairs of domains.

    Its gradient is worked out in closed form, because autograd would make many more passes over
    all the pairs of examples.
    """
    detached = features.detach()
    kernel, kernel_slope = kernels_and_slope(_squared_distances(detached), BANDWIDTHS)
    value = mean_pair_distance(averaging @ kernel @ averaging.T)

    # The value can also be written as Σ pair_weights · kernel, over all pairs of examples.
    scale = 2 / max(1, len(averaging) - 1)
    pair_weights = averaging.T @ (averaging - averaging.mean(dim=0)) * scale
    # These are the value's derivatives with respect to each pair's squared distance.
    pair_slopes = kernel_slope.mul_(pair_weights)
    gradient = 4 * (pair_slopes.sum(dim=1, keepdim=True) * detached - pair_slopes @ detached)

    # The second term is zero, and its only effect is to hand that gradient to autograd.
    return value + (gradient * (features - detached)).sum()


def _squared_distances(features: Tensor) -> Tensor:
    """Return ‖x − y‖² = ‖x‖² + ‖y‖² − 2 x·y for each pair of rows."""
    products = features @ features.T
    # Taking the norms from the same product makes each row's distance to itself exactly zero.
    squared_norms = products.diagonal()
    distances = squared_norms[:, None] + squared_norms
    return distances.sub_(products, alpha=2).clamp_min_(0)
