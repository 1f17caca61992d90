"""GroupDRO (Sagawa et al.): weights that grow exponentially with each domain's past risks."""

from torch import Tensor

from dgflow.training.batch import Batch, Network, State
from dgflow.training.risks import risks_of
from dgflow.training.search import Hyperparameters, LogUniform

NAME = "GroupDRO"
PLACE = 13
RELEASE = 1, "e7ec760921c0"
IGNORES = ("anchor",)
BATCHES = ("balanced",)
STACKABLE = True
SEARCH = {"eta": LogUniform(0.01, 1e-3, 0.1)}
LIMITS = {"eta": {"at least": 0}}


def loss(network: Network, batch: Batch, hp: Hyperparameters, state: State) -> Tensor:
    risks = risks_of(network, batch)
    # Kept as logs, which cannot overflow.
    grown = state.get("log_weights", 0) + hp["eta"] * risks.groups.detach()
    state["log_weights"] = grown.log_softmax(dim=0)
    return risks.reweighted((grown + risks.weights.log()).softmax(dim=0))
