"""All that a user's own algorithm needs to import. docs/architecture.md gives the contract."""

from dgflow.training.batch import Batch, Network, State
from dgflow.training.search import Hyperparameters, LogUniform, OneOf, Uniform

__all__ = ["Batch", "Hyperparameters", "LogUniform", "Network", "OneOf", "State", "Uniform"]
