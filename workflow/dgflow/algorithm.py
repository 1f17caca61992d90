"""Everything that a user's algorithm needs to import.

The hooks that an algorithm may define are described in docs/reference/algorithm-interface.md.
"""

from dgflow.training.batch import Batch, Network, State
from dgflow.training.examples import Sources
from dgflow.training.hooks import Validation
from dgflow.training.learner import Learner
from dgflow.training.network import LiveNetwork
from dgflow.training.search import Hyperparameters, Like, LogUniform, OneOf, Uniform, Whole, fixed
from dgflow.training.trial_info import TrialInfo

__all__ = [
    "Batch",
    "Hyperparameters",
    "Learner",
    "Like",
    "LiveNetwork",
    "LogUniform",
    "Network",
    "OneOf",
    "Sources",
    "State",
    "TrialInfo",
    "Uniform",
    "Validation",
    "Whole",
    "fixed",
]
