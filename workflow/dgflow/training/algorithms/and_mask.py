"""AND-mask (Parascandolo et al.) follows the gradient only where the domains agree on its sign.

With g_e the gradient of domain e's risk, and means taken over the domains:

    mask = |mean sign(g_e)| ≥ τ
    gradient = mask · mean g_e / (the fraction of the tensor that the mask keeps)
"""

import torch
from torch import Tensor

from dgflow.training.batch import Batch, State
from dgflow.training.network import LiveNetwork
from dgflow.training.search import Hyperparameters, Uniform

NAME = "ANDMask"
RELEASE = 1, "4ba1357bc998"
IGNORES = ("anchor", "group_by")
BATCHES = ("balanced",)
COMPARES_DOMAINS = True
SEARCH = {"tau": Uniform(1, 0.5, 1)}
LIMITS = {"tau": {"at least": 0, "at most": 1}}

# This avoids dividing by zero when the mask keeps nothing.
EPSILON = 1e-10


def training_step(network: LiveNetwork, batch: Batch, hp: Hyperparameters, state: State) -> Tensor:
    """Step along the masked gradient, and return the mean risk."""
    risks = [domain_batch.risk(network) for domain_batch in batch.split()]
    gradients_by_domain = [network.gradient(risk) for risk in risks]
    masked_gradient = []
    for parameter_gradients in zip(*gradients_by_domain, strict=True):
        masked_gradient.append(_masked_mean(torch.stack(parameter_gradients), hp["tau"]))
    network.update(masked_gradient)
    return torch.stack(risks).mean()


def _masked_mean(gradients: Tensor, tau: float) -> Tensor:
    """Return one parameter's masked gradient, from a stack of each domain's gradient."""
    agreement = gradients.sign().mean(dim=0).abs()
    mask = (agreement >= tau).to(gradients)
    return mask * gradients.mean(dim=0) / (mask.mean() + EPSILON)
