"""GroupDRO (Sagawa et al.) gives more weight to the domains whose risk has been high.

With R_e the risk of domain e, each step does this:

    q_e ← q_e · exp(η · R_e), scaled to sum to 1
    loss = Σ q_e · R_e

With `group_by: class`, the groups are the classes and not the domains.
"""

import torch
from torch import Tensor

from dgflow.training.batch import Batch, Network, State
from dgflow.training.risks import risks_of
from dgflow.training.search import Hyperparameters, LogUniform

NAME = "GroupDRO"
RELEASE = 1, "2e107168538f"
IGNORES = ("anchor",)
BATCHES = ("balanced",)
STACKABLE = True
STATIC_LOSS = True
COMPARES_DOMAINS = True
SEARCH = {"eta": LogUniform(0.01, 1e-3, 0.1)}
LIMITS = {"eta": {"at least": 0}}


def loss(network: Network, batch: Batch, hp: Hyperparameters, state: State) -> Tensor:
    """Update the groups' weights, and return the weighted risk."""
    risks = risks_of(network, batch)
    group_risks = risks.groups.detach()

    # The state has a weight for every group, and a batch may hold only some of the domains.
    # This one-hot matrix picks out the batch's groups.
    selection = torch.ones_like(group_risks).diag() if batch.by_class else batch.layout.sources
    groups_in_batch, all_groups = selection.shape

    # A domain that is in few batches must gain as much in those as it would have gained in all.
    gain = (group_risks - group_risks.mean()) @ selection * (all_groups / groups_in_batch)
    # The weights are kept as logarithms, which cannot overflow.
    log_weights = state.get("log_weights", 0) + hp["eta"] * gain
    state["log_weights"] = log_weights.log_softmax(dim=0)

    # Adding the log of `risks.weights` gives no weight to a class that the batch lacks.
    weights = (selection @ log_weights + risks.weights.log()).softmax(dim=0)
    return risks.reweighted(weights)
