"""EQRM (Eastwood et al.): a quantile of the domains' risks, under a Gaussian kernel estimate."""

from statistics import NormalDist, fmean

from scipy.optimize import brentq
from torch import Tensor

from dgflow.training.batch import Batch, State
from dgflow.training.network import LiveNetwork
from dgflow.training.search import Hyperparameters, LogUniform, Uniform

NAME = "EQRM"
PLACE = 21
RELEASE = 1, "ce5ad9ca9f75"
IGNORES = ("anchor", "group_by")
BATCHES = ("balanced",)
COMPARES_DOMAINS = True
SEARCH = {
    "quantile": Uniform(0.75, 0.5, 0.99),
    "anneal_steps": LogUniform(2500, 10**2.5, 10**3.5),
    "annealed_lr": LogUniform(1e-6, 1e-7, 1e-5),
}
LIMITS = {
    "quantile": {"above": 0, "below": 1},
    "anneal_steps": {"at least": 0},
    "annealed_lr": {"above": 0},
}


def loss(network: LiveNetwork, batch: Batch, hp: Hyperparameters, state: State) -> Tensor:
    risks = batch.domain_means(batch.losses(network(batch.x)))
    if batch.step < hp["anneal_steps"] or len(risks) == 1:
        return risks.mean()
    network.configure(lr=hp["annealed_lr"])
    return _quantile(risks, hp["quantile"])


def _quantile(risks: Tensor, level: float) -> Tensor:
    """It lies between those of the lowest kernel and the highest.

    How far between is taken as a constant. That is the gradient that DomainBed gets by
    differentiating through its bisection, and not the quantile's own.
    """
    bandwidth, span = 1.06 * risks.std() * len(risks) ** -0.2, risks.max() - risks.min()
    if not (bandwidth > 0 and bandwidth.isfinite()):
        return risks.mean()
    normal, centres = NormalDist(), ((risks - risks.min()) / bandwidth).tolist()
    offset = normal.inv_cdf(level)

    def excess(share: float) -> float:
        return fmean(normal.cdf(offset + share * max(centres) - c) for c in centres) - level

    return risks.min() + offset * bandwidth + brentq(excess, 0, 1) * span
