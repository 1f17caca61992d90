"""EQRM (Eastwood et al.) minimises a high quantile of the domains' risks.

    loss = quantile of a Gaussian kernel density estimate of the domains' risks

Training is ERM until `anneal_steps`, and then continues at the learning rate `annealed_lr`.
"""

from statistics import NormalDist, fmean

from scipy.optimize import brentq
from torch import Tensor

from dgflow.training.batch import Batch, State
from dgflow.training.network import LiveNetwork
from dgflow.training.search import Hyperparameters, LogUniform, Uniform

NAME = "EQRM"
RELEASE = 1, "55aa1ec39145"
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
    """Return the mean of the domains' risks at first, and later their quantile."""
    risks = batch.domain_means(batch.losses(network(batch.x)))
    if batch.step < hp["anneal_steps"] or len(risks) == 1:
        return risks.mean()
    network.configure(lr=hp["annealed_lr"])
    return _quantile(risks, hp["quantile"])


def _quantile(risks: Tensor, level: float) -> Tensor:
    """Return a quantile of the mixture that has one Gaussian kernel at each risk.

    It lies between the same quantile of the lowest kernel and that of the highest. The fraction
    of the way between them is found numerically, and treated as a constant. The gradient is then
    the one that DomainBed gets by differentiating through its bisection, and not the true one.
    """
    # This is Silverman's rule of thumb.
    bandwidth = 1.06 * risks.std() * len(risks) ** -0.2
    risk_range = risks.max() - risks.min()
    if not (bandwidth > 0 and bandwidth.isfinite()):
        return risks.mean()

    # The search is in units of the bandwidth, with the lowest kernel at zero.
    normal = NormalDist()
    centres = ((risks - risks.min()) / bandwidth).tolist()
    lowest_quantile = normal.inv_cdf(level)

    def excess_probability(fraction: float) -> float:
        point = lowest_quantile + fraction * max(centres)
        return fmean(normal.cdf(point - centre) for centre in centres) - level

    fraction = brentq(excess_probability, 0, 1)
    return risks.min() + lowest_quantile * bandwidth + fraction * risk_range
