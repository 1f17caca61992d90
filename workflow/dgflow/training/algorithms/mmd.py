"""MMD (Li et al.): matches domains' features under a sum of Gaussian kernels."""

from torch import Tensor

from dgflow.training.batch import Batch, Network, State
from dgflow.training.risks import kernels_and_slope, mean_pair_distance
from dgflow.training.search import Hyperparameters, LogUniform

NAME = "MMD"
PLACE = 4
RELEASE = 1, "3d074375717a"
IGNORES = ("anchor", "group_by")
BATCHES = ("balanced",)
STACKABLE = True
STATIC_LOSS = True
COMPARES_DOMAINS = True
SEARCH = {"gamma": LogUniform(1, 0.1, 10)}
LIMITS = {"gamma": {"at least": 0}}

BANDWIDTHS = (1e-3, 1e-2, 1e-1, 1, 10, 100, 1000)


def loss(network: Network, batch: Batch, hp: Hyperparameters, state: State) -> Tensor:
    features = network.features(batch.x)
    penalty = _discrepancy(features, batch.layout.averaging)
    return batch.mean(batch.losses(network.classify(features))) + hp["gamma"] * penalty


def _discrepancy(features: Tensor, averaging: Tensor) -> Tensor:
    """With its gradient in closed form, as autograd would go over all pairs many more times."""
    fixed = features.detach()
    kernel, slope = kernels_and_slope(_squared_distances(fixed), BANDWIDTHS)
    value = mean_pair_distance(averaging @ kernel @ averaging.T)
    # The value is also Σ weights · kernel, over all pairs of examples.
    weights = averaging.T @ (averaging - averaging.mean(dim=0)) * (2 / max(1, len(averaging) - 1))
    pull = slope.mul_(weights)
    gradient = 4 * (pull.sum(dim=1, keepdim=True) * fixed - pull @ fixed)
    return value + (gradient * (features - fixed)).sum()


def _squared_distances(features: Tensor) -> Tensor:
    products = features @ features.T
    # Norms from the same product, so that each example's distance to itself is exactly zero.
    norms = products.diagonal()
    return (norms[:, None] + norms).sub_(products, alpha=2).clamp_min_(0)
