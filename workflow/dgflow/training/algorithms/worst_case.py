"""The risk of the exact worst mixture within ρ = λ²/2 of the anchor, which R + λ√V bounds."""

from torch import Tensor

from dgflow.theory.robust import worst_case
from dgflow.training.batch import Batch, Network, State
from dgflow.training.risks import risks_of
from dgflow.training.search import Hyperparameters, LogUniform

NAME = "WorstCase"
PLACE = 11
RELEASE = 1, "9da62ff3274d"
BATCHES = ("proportional",)
COMPARES_DOMAINS = True
SEARCH = {"lambda": LogUniform(0.3, 0.01, 10)}
LIMITS = {"lambda": {"at least": 0}}


def loss(network: Network, batch: Batch, hp: Hyperparameters, state: State) -> Tensor:
    risks = risks_of(network, batch, anchored=True)
    groups, anchor = risks.groups.detach().cpu().numpy(), risks.weights.cpu().numpy()
    worst, present = anchor.copy(), anchor > 0
    if risks.groups.isfinite().all():
        worst[present] = worst_case(
            groups[present], hp["lambda"] ** 2 / 2, anchor=anchor[present]
        ).weights
    # The gradient of a maximum is the gradient at its maximiser.
    return risks.reweighted(risks.weights.new_tensor(worst))
