"""MMD (Li et al.): matches domains' features under a sum of Gaussian kernels."""

from torch import Tensor

from dgflow.training.batch import Batch, Network, State
from dgflow.training.risks import gaussian_kernels, mean_pair_distance
from dgflow.training.search import Hyperparameters, LogUniform

NAME = "MMD"
PLACE = 4
RELEASE = 1, "fe4ee7deb473"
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
    averaging = batch.layout.averaging
    penalty = mean_pair_distance(averaging @ _kernel(features) @ averaging.T)
    return batch.mean(batch.losses(network.classify(features))) + hp["gamma"] * penalty


def _kernel(features: Tensor) -> Tensor:
    products = features @ features.T
    # Norms from the same product, so that each example's distance to itself is exactly zero.
    norms = products.diagonal()
    return gaussian_kernels((norms[:, None] + norms - 2 * products).clamp_min(0), BANDWIDTHS)
