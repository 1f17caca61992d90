"""IRM (Arjovsky et al.): penalises the slope of each domain's risk in a scale of the logits."""

import torch
from torch import Tensor

from dgflow.training.batch import Batch, Network, State
from dgflow.training.risks import annealed_lambda
from dgflow.training.search import Hyperparameters, LogUniform

NAME = "IRM"
PLACE = 10
RELEASE = 1, "21ce4fc8d09f"
IGNORES = ("anchor", "group_by")
STACKABLE = True
STATIC_LOSS = True
SEARCH = {"lambda": LogUniform(100, 0.1, 1e5), "anneal_steps": LogUniform(500, 1, 1e4)}
LIMITS = {"lambda": {"at least": 0}, "anneal_steps": {"at least": 0}}


def loss(network: Network, batch: Batch, hp: Hyperparameters, state: State) -> Tensor:
    logits = network(batch.x)
    # The derivative of the cross-entropy of s · logits at s = 1.
    slopes = (logits.softmax(dim=1) * logits).sum(dim=1) - logits.gather(1, batch.y[:, None])[:, 0]
    odd = batch.layout.position % 2
    halves = batch.layout.averaging * torch.stack([1 - odd, odd])[:, None]
    # The product of two halves' means estimates the squared slope without bias.
    even_slope, odd_slope = halves @ slopes / halves.sum(dim=2)
    risks = batch.domain_means(batch.losses(logits))
    return (risks + annealed_lambda(hp, batch.step) * even_slope * odd_slope).mean()
