"""Information-bottleneck ERM (Ahuja et al.): penalises the features' variance in each domain."""

from torch import Tensor

from dgflow.training.batch import Batch, Network, State
from dgflow.training.search import Hyperparameters, LogUniform

NAME = "IB_ERM"
PLACE = 20
RELEASE = 1, "a65a06e457af"
IGNORES = ("anchor", "group_by")
STACKABLE = True
STATIC_LOSS = True
SEARCH = {"lambda": LogUniform(100, 0.1, 1e5), "anneal_steps": LogUniform(500, 1, 1e4)}
LIMITS = {"lambda": {"at least": 0}, "anneal_steps": {"at least": 0}}


def loss(network: Network, batch: Batch, hp: Hyperparameters, state: State) -> Tensor:
    features = network.features(batch.x)
    membership = (batch.layout.averaging > 0).to(features)
    centred = features - membership.T @ batch.domain_means(features)
    variances = membership @ centred.square().mean(dim=1) / (membership.sum(dim=1) - 1)
    risks = batch.domain_means(batch.losses(network.classify(features)))
    weight = hp["lambda"] * (batch.step >= hp["anneal_steps"])
    return (risks + weight * variances).mean()
