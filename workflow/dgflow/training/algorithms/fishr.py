"""Fishr (Ramé et al.): matches, between domains, the variance of the head's gradients."""

import torch
from torch import Tensor

from dgflow.training.batch import Batch, Network, State
from dgflow.training.search import Hyperparameters, LogUniform, Uniform

NAME = "Fishr"
PLACE = 18
RELEASE = 1, "4beca87c84cd"
IGNORES = ("anchor", "group_by")
BATCHES = ("balanced",)
STACKABLE = True
STATIC_LOSS = True
COMPARES_DOMAINS = True
SEARCH = {
    "lambda": LogUniform(1000, 10, 1e4),
    "anneal_steps": Uniform(1500, 0, 5000),
    "ema": Uniform(0.95, 0.9, 0.99),
}
LIMITS = {
    "lambda": {"at least": 0},
    "anneal_steps": {"at least": 0},
    "ema": {"at least": 0, "below": 1},
}


def loss(network: Network, batch: Batch, hp: Hyperparameters, state: State) -> Tensor:
    features = network.features(batch.x)
    logits = network.classify(features)
    variances, which = _gradient_variances(features, logits, batch), batch.layout.sources
    # The moving averages of all sources, of which a batch may hold only some.
    kept = state.get("variances", 0 * which.T @ variances.detach())
    past = which @ kept
    average = hp["ema"] * past + (1 - hp["ema"]) * variances
    state["variances"] = kept + which.T @ (average.detach() - past)
    penalty = ((average - average.mean(dim=0)) / (1 - hp["ema"])).square().mean()
    weight = hp["lambda"] * (batch.step >= hp["anneal_steps"])
    return batch.mean(batch.losses(logits)) + weight * penalty


def _gradient_variances(features: Tensor, logits: Tensor, batch: Batch) -> Tensor:
    """By domain and coordinate. A row's gradient, (p − y) ⊗ (features, 1), is never formed."""
    is_label = batch.y[:, None] == torch.arange(logits.shape[1], device=logits.device)
    errors = logits.softmax(dim=1) - is_label.to(logits)
    inputs = torch.cat([features, torch.ones_like(features[:, :1])], dim=1)
    averaging = batch.layout.averaging[:, None]
    means = (averaging * errors.T) @ inputs
    mean_squares = (averaging * errors.T.square()) @ inputs.square()
    return (mean_squares - means.square()).flatten(1)
