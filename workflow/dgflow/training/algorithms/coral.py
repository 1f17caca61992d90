"""CORAL (Sun and Saenko): matches the means and covariances of domains' features."""

from torch import Tensor

from dgflow.training.batch import Batch, Network, State
from dgflow.training.risks import mean_pair_distance
from dgflow.training.search import Hyperparameters, LogUniform

NAME = "CORAL"
PLACE = 2
RELEASE = 1, "29b959099e0f"
IGNORES = ("anchor", "group_by")
BATCHES = ("balanced",)
STACKABLE = True
STATIC_LOSS = True
COMPARES_DOMAINS = True
SEARCH = {"gamma": LogUniform(1, 0.1, 10)}
LIMITS = {"gamma": {"at least": 0}}


def loss(network: Network, batch: Batch, hp: Hyperparameters, state: State) -> Tensor:
    features = network.features(batch.x)
    width, averaging = features.shape[1], batch.layout.averaging
    membership = (averaging > 0).to(features)
    means = batch.domain_means(features)
    # Scaled so that a domain's rows A give its covariance as AᵀA.
    scale = membership.T @ (membership.sum(dim=1) - 1).rsqrt()
    centred = (features - membership.T @ means) * scale[:, None]
    if len(features) < 2 * width:
        # ⟨AᵀA, BᵀB⟩ = ‖ABᵀ‖², which a small batch makes much cheaper.
        products = membership @ (centred @ centred.T).square() @ membership.T
    else:
        blocks = batch.by_domain(centred)
        covariances = (blocks.mT @ blocks).flatten(1)
        products = covariances @ covariances.T
    penalty = mean_pair_distance(means @ means.T / width + products / width**2)
    return batch.mean(batch.losses(network.classify(features))) + hp["gamma"] * penalty
