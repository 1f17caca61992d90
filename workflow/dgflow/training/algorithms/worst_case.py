"""WorstCase minimises the risk of the worst mixture of domains near an anchor.

The anchor a is the domains' shares of the training examples, or the config's `anchor`:

    loss = max Σ q_e R_e, over mixtures q with Σ (q_e − a_e)² / a_e ≤ 2ρ, where ρ = λ² / 2

Weighting correction's R + λ √V is an upper bound on this.
"""

from torch import Tensor

from dgflow.theory.robust import worst_case
from dgflow.training.batch import Batch, Network, State
from dgflow.training.risks import risks_of
from dgflow.training.search import Hyperparameters, LogUniform

NAME = "WorstCase"
RELEASE = 1, "85df0c94e740"
BATCHES = ("proportional",)
COMPARES_DOMAINS = True
SEARCH = {"lambda": LogUniform(0.3, 0.01, 10)}
LIMITS = {"lambda": {"at least": 0}}


def loss(network: Network, batch: Batch, hp: Hyperparameters, state: State) -> Tensor:
    """Return the risk of the worst mixture."""
    risks = risks_of(network, batch, anchored=True)
    group_risks = risks.groups.detach().cpu().numpy()
    anchor = risks.weights.cpu().numpy()

    worst_weights = anchor.copy()
    # A diverged trial has no worst mixture, and keeps the anchor.
    if risks.groups.isfinite().all():
        # When the groups are classes, the batch may lack some of them.
        is_present = anchor > 0
        rho = hp["lambda"] ** 2 / 2
        worst = worst_case(group_risks[is_present], rho, anchor=anchor[is_present])
        worst_weights[is_present] = worst.weights

    # The gradient of a maximum is the gradient at its maximiser, so the weights are constants.
    return risks.reweighted(risks.weights.new_tensor(worst_weights))
