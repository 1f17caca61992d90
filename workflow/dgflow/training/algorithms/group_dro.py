"""GroupDRO (Sagawa et al.): weights that grow exponentially with each domain's past risks."""

import torch
from torch import Tensor

from dgflow.training.batch import Batch, Network, State
from dgflow.training.risks import risks_of
from dgflow.training.search import Hyperparameters, LogUniform

NAME = "GroupDRO"
PLACE = 13
RELEASE = 1, "00f96e8d175e"
IGNORES = ("anchor",)
BATCHES = ("balanced",)
STACKABLE = True
STATIC_LOSS = True
COMPARES_DOMAINS = True
SEARCH = {"eta": LogUniform(0.01, 1e-3, 0.1)}
LIMITS = {"eta": {"at least": 0}}


def loss(network: Network, batch: Batch, hp: Hyperparameters, state: State) -> Tensor:
    risks = risks_of(network, batch)
    groups = risks.groups.detach()
    which = torch.ones_like(groups).diag() if batch.by_class else batch.layout.sources
    # A domain that is in few batches must gain as much in those as it would have in all.
    gain = (groups - groups.mean()) @ which * (which.shape[1] / len(which))
    # Kept as logs, which cannot overflow.
    grown = state.get("log_weights", 0) + hp["eta"] * gain
    state["log_weights"] = grown.log_softmax(dim=0)
    return risks.reweighted((which @ grown + risks.weights.log()).softmax(dim=0))
