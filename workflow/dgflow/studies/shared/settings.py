"""The settings of every experiment that tests a paper's claims."""

from dgflow.core.schema import Strict
from dgflow.experiments.settings import Experiment

MIN_POOLED_DATASETS = 3
"""Verdicts across datasets need at least this many datasets."""


class VerdictSettings(Strict):
    """Says whether an experiment's results are judged."""

    demonstration: bool = False
    """A demonstration is too small to decide anything, so its claims get no verdicts."""


def is_demonstration(experiment: Experiment) -> bool:
    """Return whether an experiment, which may be of any study, is marked as a demonstration."""
    return isinstance(experiment, VerdictSettings) and experiment.demonstration
