"""Risk distribution matching (Nguyen et al.): the worst domain's losses should look like all."""

from torch import Tensor

from dgflow.training.batch import Batch, State
from dgflow.training.network import LiveNetwork
from dgflow.training.risks import gaussian_kernels
from dgflow.training.search import Hyperparameters, Uniform

NAME = "RDM"
PLACE = 22
RELEASE = 1, "4bb38910eb27"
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
    losses = batch.losses(network(batch.x))
    risks = batch.domain_means(losses)
    if batch.step < hp["anneal_steps"]:
        return risks.mean()
    network.configure(lr=hp["annealed_lr"])
    worst = risks.argmax()
    contrast = batch.layout.averaging[worst] - batch.layout.pooling
    mmd = contrast @ gaussian_kernels((losses[:, None] - losses).square(), BANDWIDTHS) @ contrast
    variances = losses.var() + batch.by_domain(losses)[worst].var()
    return risks.mean() + hp["lambda"] * mmd + hp["variance_weight"] * variances
