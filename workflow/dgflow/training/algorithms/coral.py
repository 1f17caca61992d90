"""CORAL (Sun and Saenko) matches the means and covariances of the domains' features.

With μ and Σ the mean and covariance of a domain's features:

    distance(a, b) = mean (μ_a − μ_b)² + mean (Σ_a − Σ_b)²
    loss = risk + γ · mean distance over all pairs of domains
"""

from torch import Tensor

from dgflow.training.batch import Batch, Network, State
from dgflow.training.risks import mean_pair_distance
from dgflow.training.search import Hyperparameters, LogUniform

NAME = "CORAL"
RELEASE = 1, "4157d2af6f2e"
IGNORES = ("anchor", "group_by")
BATCHES = ("balanced",)
STACKABLE = True
STATIC_LOSS = True
COMPARES_DOMAINS = True
SEARCH = {"gamma": LogUniform(1, 0.1, 10)}
LIMITS = {"gamma": {"at least": 0}}


def loss(network: Network, batch: Batch, hp: Hyperparameters, state: State) -> Tensor:
    """Return the risk plus the mean distance between the domains' features."""
    features = network.features(batch.x)
    width = features.shape[1]
    means = batch.domain_means(features)

    # All the pairs' distances follow from the inner products between domains.
    covariance_products = _covariance_products(features, means, batch)
    penalty = mean_pair_distance(means @ means.T / width + covariance_products / width**2)

    risk = batch.mean(batch.losses(network.classify(features)))
    network.log(risk=risk, penalty=penalty)
    return risk + hp["gamma"] * penalty


def _covariance_products(features: Tensor, means: Tensor, batch: Batch) -> Tensor:
    """Return the inner product of each two domains' covariances, with shape (domains, domains)."""
    # This has shape (domains, rows), and is 1 where the row belongs to the domain.
    membership = (batch.layout.averaging > 0).to(features)

    # The rows are scaled so that a domain's rows, A, give its covariance as AᵀA.
    row_scale = membership.T @ (membership.sum(dim=1) - 1).rsqrt()
    centred = (features - membership.T @ means) * row_scale[:, None]

    rows, width = features.shape
    if rows < 2 * width:
        # Since ⟨AᵀA, BᵀB⟩ = ‖ABᵀ‖², a small batch need not form the covariances at all.
        return membership @ (centred @ centred.T).square() @ membership.T
    blocks = batch.by_domain(centred)
    covariances = (blocks.mT @ blocks).flatten(1)
    return covariances @ covariances.T
