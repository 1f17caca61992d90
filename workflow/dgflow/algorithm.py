"""All that a user's own algorithm needs to import. docs/own-algorithm.md gives the contract."""

from dgflow.training.batch import Batch, Network, State
from dgflow.training.examples import Sources
from dgflow.training.hooks import Validation
from dgflow.training.learner import Learner
from dgflow.training.network import LiveNetwork
from dgflow.training.search import Hyperparameters, Like, LogUniform, OneOf, Uniform, Whole, fixed

__all__ = [
    "Batch", "Hyperparameters", "Learner", "Like", "LiveNetwork", "LogUniform", "Network", "OneOf",
    "Sources", "State", "Uniform", "Validation", "Whole", "fixed",
]  # fmt: skip
