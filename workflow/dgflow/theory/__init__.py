"""The bounds and risk statistics of the two papers that dgflow reproduces.

The numbers of theorems and equations refer to those papers.

- `complexity_bounds` has the bounds of the complexity paper.
- `risk_variance` splits the variance of the loss within and between domains.
- `robust` finds the worst mixture of domains, which the variance penalty approximates.
- `variance_bounds` has the bounds of the variance paper.
"""

from dgflow.theory.complexity_bounds import (
    erm_excess_risk_bound,
    generalisation_gap_bound,
    linear_rademacher,
)
from dgflow.theory.risk_variance import gap_bound, split_variance
from dgflow.theory.robust import equals_penalty, rho_minus, rho_plus, worst_case
from dgflow.theory.variance_bounds import (
    covering_excess_risk_bound,
    covering_risk_bound,
    localised_risk_bound,
    log_covering_number,
    rho_prime,
)

__all__ = [
    "covering_excess_risk_bound",
    "covering_risk_bound",
    "equals_penalty",
    "erm_excess_risk_bound",
    "gap_bound",
    "generalisation_gap_bound",
    "linear_rademacher",
    "localised_risk_bound",
    "log_covering_number",
    "rho_minus",
    "rho_plus",
    "rho_prime",
    "split_variance",
    "worst_case",
]
