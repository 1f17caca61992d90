"""Risk distribution matching (Nguyen et al.) makes the worst domain's losses resemble all losses.

The worst domain is the one with the highest risk. With L the examples' losses:

    loss = risk + λ · MMD²(L of the worst domain, all L)
           + variance_weight · (variance of all L + variance of the worst domain's L)

Training is ERM until `anneal_steps`, and then continues at the learning rate `annealed_lr`.
"""

from torch import Tensor

from dgflow.training.batch import Batch, State
from dgflow.training.network import LiveNetwork
from dgflow.training.risks import gaussian_kernels
from dgflow.training.search import Hyperparameters, Uniform

NAME = "RDM"
RELEASE = 1, "c6086dc38137"
IGNORES = ("anchor", "group_by")
BATCHES = ("balanced",)
SEARCH = {
    "lambda": Uniform(5, 0.1, 10),
    "variance_weight": Uniform(0.004, 0.001, 0.007),
    "anneal_steps": Uniform(1500, 800, 2700),
    "annealed_lr": Uniform(1.5e-5, 8e-6, 2e-5),
    "batch_size": Uniform(88, 70, 100),
}
LIMITS = {
    "lambda": {"at least": 0},
    "variance_weight": {"at least": 0},
    "anneal_steps": {"at least": 0},
    "annealed_lr": {"above": 0},
}

BANDWIDTHS = (1e-4, 1e-3, 1e-2, 1e-1, 1, 10, 100, 1000)


def loss(network: LiveNetwork, batch: Batch, hp: Hyperparameters, state: State) -> Tensor:
    """Return the mean of the domains' risks, and add both penalties after `anneal_steps`."""
    losses = batch.losses(network(batch.x))
    risks = batch.domain_means(losses)
    network.log(risk=risks.mean())
    if batch.step < hp["anneal_steps"]:
        return risks.mean()
    network.configure(lr=hp["annealed_lr"])

    worst_domain = risks.argmax()
    # These weights give the mean over the worst domain minus the mean over all the rows.
    contrast = batch.layout.averaging[worst_domain] - batch.layout.pooling
    squared_distances = (losses[:, None] - losses).square()
    mmd = contrast @ gaussian_kernels(squared_distances, BANDWIDTHS) @ contrast

    variances = losses.var() + batch.by_domain(losses)[worst_domain].var()
    network.log(penalty=mmd, variances=variances)
    return risks.mean() + hp["lambda"] * mmd + hp["variance_weight"] * variances
