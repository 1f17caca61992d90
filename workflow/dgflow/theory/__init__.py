"""The papers' bounds and risk statistics. docs/python.md lists what is public."""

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
