"""IRM (Arjovsky et al.) seeks logits that no domain would gain from scaling up or down.

With R_e(s) the risk of domain e when the logits are multiplied by s:

    loss = mean over domains of (R_e(1) + λ · R_e′(1)²)

λ is 1 until `anneal_steps`.
"""

import torch
from torch import Tensor

from dgflow.training.batch import Batch, Network, State
from dgflow.training.losses import loss_for
from dgflow.training.risks import annealed_lambda
from dgflow.training.search import Hyperparameters, LogUniform

NAME = "IRM"
RELEASE = 1, "2aa68e1f9f87"
IGNORES = ("anchor", "group_by")
STACKABLE = True
STATIC_LOSS = True
SEARCH = {"lambda": LogUniform(100, 0.1, 1e5), "anneal_steps": LogUniform(500, 1, 1e4)}
LIMITS = {"lambda": {"at least": 0}, "anneal_steps": {"at least": 0}}


def loss(network: Network, batch: Batch, hp: Hyperparameters, state: State) -> Tensor:
    """Return the mean over domains of the penalised risk."""
    logits = network(batch.x)
    # These are the derivatives of the examples' losses with respect to s.
    slopes = loss_for(batch.y).scale_slopes(logits, batch.y)

    # Each domain's rows are split into the even and the odd. The product of the two halves' mean
    # slopes estimates the squared slope without bias.
    is_odd = batch.layout.position % 2
    half_weights = batch.layout.averaging * torch.stack([1 - is_odd, is_odd])[:, None]
    even_slopes, odd_slopes = half_weights @ slopes / half_weights.sum(dim=2)

    risks = batch.domain_means(batch.losses(logits))
    penalties = annealed_lambda(hp, batch.step) * even_slopes * odd_slopes
    network.log(risk=risks.mean(), penalty=(even_slopes * odd_slopes).mean())
    return (risks + penalties).mean()
