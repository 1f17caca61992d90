"""MMD (Li et al.): matches domains' features under a sum of Gaussian kernels."""

import torch
from torch import Tensor

from dgflow.training.batch import Batch, Network, State
from dgflow.training.risks import mean_pair_distance
from dgflow.training.search import Hyperparameters, LogUniform

NAME = "MMD"
PLACE = 4
RELEASE = 1, "d4106847bff3"
IGNORES = ("anchor", "group_by")
BATCHES = ("balanced",)
STACKABLE = True
COMPARES_DOMAINS = True
SEARCH = {"gamma": LogUniform(1, 0.1, 10)}
LIMITS = {"gamma": {"at least": 0}}

BANDWIDTHS = (1e-3, 1e-2, 1e-1, 1, 10, 100, 1000)
# exp(−40) is nothing beside the diagonal's 1, and smaller values are slow to compute with.
SMALLEST_EXPONENT = -40


def loss(network: Network, batch: Batch, hp: Hyperparameters, state: State) -> Tensor:
    features = network.features(batch.x)
    averaging = batch.layout.averaging
    penalty = mean_pair_distance(averaging @ _kernel(features) @ averaging.T)
    return batch.mean(batch.losses(network.classify(features))) + hp["gamma"] * penalty


def _kernel(features: Tensor) -> Tensor:
    products = features @ features.T
    # Norms from the same product, so that each example's distance to itself is exactly zero.
    norms = products.diagonal()
    distances = (norms[:, None] + norms - 2 * products).clamp_min(0)
    fixed = distances.detach()
    value, slope = torch.zeros_like(fixed), torch.zeros_like(fixed)
    for bandwidth in BANDWIDTHS:
        term = (fixed * -bandwidth).clamp_min_(SMALLEST_EXPONENT).exp_()
        value.add_(term)
        slope.sub_(term, alpha=bandwidth)
    # Equal to `value`, with the same gradient, and autograd keeps one matrix in place of seven.
    return value + slope * (distances - fixed)
