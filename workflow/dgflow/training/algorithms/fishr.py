"""Fishr (Ramé et al.) matches the variance of the head's gradients between domains.

With v_e a moving average of the variance, over domain e's examples, of each gradient of the head:

    loss = risk + λ · mean (v_e − the mean of v over the domains)²

The penalty is switched on at `anneal_steps`.
"""

import torch
from torch import Tensor

from dgflow.training.batch import Batch, Network, State
from dgflow.training.losses import loss_for
from dgflow.training.search import Hyperparameters, LogUniform, Uniform

NAME = "Fishr"
RELEASE = 1, "660361bf5e25"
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
    """Update the moving averages of the variances, and return the penalised risk."""
    features = network.features(batch.x)
    logits = network.classify(features)
    variances = _gradient_variances(features, logits, batch)

    # The state has an average for every source domain, and a batch may hold only some of them.
    # This one-hot matrix picks those out, and its transpose puts them back.
    selection = batch.layout.sources
    zeros = 0 * selection.T @ variances.detach()
    all_averages = state.get("variances", zeros)
    old_averages = selection @ all_averages
    averages = hp["ema"] * old_averages + (1 - hp["ema"]) * variances
    state["variances"] = all_averages + selection.T @ (averages.detach() - old_averages)

    # Dividing by 1 − ema undoes the factor by which averaging shrinks this batch's variances.
    deviations = (averages - averages.mean(dim=0)) / (1 - hp["ema"])
    penalty = deviations.square().mean()
    # The step may be a tensor, so the penalty is switched on by a product and not by an `if`.
    penalty_weight = hp["lambda"] * (batch.step >= hp["anneal_steps"])
    risk = batch.mean(batch.losses(logits))
    network.log(risk=risk, penalty=penalty)
    return risk + penalty_weight * penalty


def _gradient_variances(features: Tensor, logits: Tensor, batch: Batch) -> Tensor:
    """Return the variance of the examples' gradients, with shape (domains, head parameters).

    One example's gradient is the outer product (∂ loss / ∂ logits) ⊗ (features, 1).
    Its mean and its mean square are both matrix products, so it is never formed.
    """
    errors = loss_for(batch.y).gradients(logits, batch.y)
    # The column of ones is the input of the bias.
    inputs = torch.cat([features, torch.ones_like(features[:, :1])], dim=1)

    averaging = batch.layout.averaging[:, None]
    means = (averaging * errors.T) @ inputs
    mean_squares = (averaging * errors.T.square()) @ inputs.square()
    return (mean_squares - means.square()).flatten(1)
