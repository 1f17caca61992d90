"""Information-bottleneck ERM (Ahuja et al.) penalises the variance of each domain's features.

    loss = mean over domains of (risk + λ · mean variance of the features)

The penalty is switched on at `anneal_steps`.
"""

from torch import Tensor

from dgflow.training.batch import Batch, Network, State
from dgflow.training.search import Hyperparameters, LogUniform

NAME = "IB_ERM"
RELEASE = 1, "995df4914026"
IGNORES = ("anchor", "group_by")
STACKABLE = True
STATIC_LOSS = True
SEARCH = {"lambda": LogUniform(100, 0.1, 1e5), "anneal_steps": LogUniform(500, 1, 1e4)}
LIMITS = {"lambda": {"at least": 0}, "anneal_steps": {"at least": 0}}


def loss(network: Network, batch: Batch, hp: Hyperparameters, state: State) -> Tensor:
    """Return the mean over domains of the penalised risk."""
    features = network.features(batch.x)
    # This has shape (domains, rows), and is 1 where the row belongs to the domain.
    membership = (batch.layout.averaging > 0).to(features)
    centred = features - membership.T @ batch.domain_means(features)
    sums_of_squares = membership @ centred.square().mean(dim=1)
    variances = sums_of_squares / (membership.sum(dim=1) - 1)

    risks = batch.domain_means(batch.losses(network.classify(features)))
    # The step may be a tensor, so the penalty is switched on by a product and not by an `if`.
    penalty_weight = hp["lambda"] * (batch.step >= hp["anneal_steps"])
    network.log(risk=risks.mean(), penalty=variances.mean())
    return (risks + penalty_weight * variances).mean()
