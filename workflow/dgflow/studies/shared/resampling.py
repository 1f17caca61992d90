"""How much the scores behind a paper's claims would change with other test examples."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from dgflow.evaluation.intervals import NO_ERROR, SamplingError
from dgflow.studies.shared.results import StudyResults
from dgflow.theory.risk_variance import Floats

PAIRING_KEYS = ["seed", "held_out"]
"""Two runs are compared with each other if they agree in these columns."""


def changes_frame(changes: Mapping[tuple[int, str], Floats]) -> pd.DataFrame:
    """Return the jackknife's changes with a row for each seed and held-out domain.

    There is a column for each block. Two such frames can be subtracted to compare two methods.
    """
    index = pd.MultiIndex.from_tuples(changes, names=PAIRING_KEYS)
    return pd.DataFrame(list(changes.values()), index=index)


def complete_seeds(changes: pd.DataFrame, unit: StudyResults[Any]) -> pd.DataFrame:
    """Return the rows of the seeds that have finished on every held-out domain."""
    changes = changes.dropna()
    seeds = changes.index.get_level_values("seed")
    n_domains = seeds.map(seeds.value_counts())
    return changes[n_domains == len(unit.held_out)]


def example_error(changes: pd.DataFrame, unit: StudyResults[Any]) -> SamplingError:
    """Return the error of the mean of these rows, which come from `complete_seeds`."""
    if changes.empty:
        return NO_ERROR
    return unit.jackknife.error(changes.mean().to_numpy())


def example_error_from_domains(grid: Floats) -> SamplingError:
    """Return an upper estimate of that error, for runs that keep no predictions.

    The domains' means in a (seeds, domains) grid differ because of their examples, and for other
    reasons besides. With one domain the error is unknown, which is NaN.
    """
    n_seeds, n_domains = grid.shape
    if n_seeds == 0 or n_domains < 2:
        return SamplingError(np.nan, 1)
    variance = grid.mean(axis=0).var(ddof=1) / n_domains
    return SamplingError(float(np.sqrt(variance)), n_domains - 1)
