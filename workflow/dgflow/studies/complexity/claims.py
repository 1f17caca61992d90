"""The two claims that the study `complexity` tests, and the evidence for them."""

from functools import partial

import numpy as np
import pandas as pd

from dgflow.studies.complexity.results import ComplexityResults
from dgflow.studies.networks.resampling import changes_by_method, held_out_changes
from dgflow.studies.shared.resampling import (
    PAIRING_KEYS,
    changes_frame,
    complete_seeds,
    example_error,
)
from dgflow.studies.shared.verdicts import Claim, Evidence, to_seed_domain_grid
from dgflow.theory.risk_variance import Floats

COMPLEXITY_EXPLAINS_ACCURACY = Claim(
    number=4,
    statement="Complexity explains the accuracy differences between algorithms.",
    measure="points of prediction error saved by knowing complexity",
)
NOTHING_BEATS_ERM = Claim(
    number=5,
    statement="No algorithm beats ERM on a new domain.",
    measure="points, the best other algorithm minus ERM",
)

ERM = ("ERM", "balanced")

MIN_ALGORITHMS = 4
"""When one algorithm is left out, three must remain to fit a parabola to."""


def collect_evidence(unit: ComplexityResults, margin: float) -> list[Evidence]:
    """Return the evidence for both claims. A lead over ERM only counts beyond `margin` points."""
    return [_complexity_evidence(unit), _erm_evidence(unit, margin)]


def _complexity_evidence(unit: ComplexityResults) -> Evidence:
    """Measure how well complexity predicts accuracy, for each seed and held-out domain."""
    points = unit.complexities().query("kind == 'selected' and complexity > 0")
    comparisons = []
    example_errors = []
    if points.algorithm.nunique() >= MIN_ALGORITHMS:
        groups = points.groupby(PAIRING_KEYS)[["algorithm", "complexity", "accuracy"]]
        comparisons.append(to_seed_domain_grid(groups.apply(error_saved), unit))
        changes = complete_seeds(_changes_of_error_saved(unit, points), unit)
        example_errors.append(example_error(changes, unit))
    return Evidence(
        COMPLEXITY_EXPLAINS_ACCURACY,
        comparisons,
        holds="above",
        if_none=(
            f"it needs the complexity of {MIN_ALGORITHMS} algorithms or more, on frozen features"
        ),
        example_errors=example_errors,
    )


def _changes_of_error_saved(unit: ComplexityResults, points: pd.DataFrame) -> pd.DataFrame:
    """Return how `error_saved` changes when the accuracies are those without each block."""
    snapshots = list(unit.snapshots_to_measure())
    changes = {}
    for key, group in points.groupby(PAIRING_KEYS):
        accuracy_changes = np.array([held_out_changes(unit, snapshots[row]) for row in group.index])
        accuracies = 100 * group[["accuracy"]].to_numpy() + accuracy_changes
        changes[key] = _errors_saved(group, accuracies) - error_saved(group)
    return changes_frame(changes)


def _erm_evidence(unit: ComplexityResults, margin: float) -> Evidence:
    """Compare each other algorithm's held-out accuracy with ERM's."""
    accuracies = unit.points("ood_accuracy")
    erm_accuracy = accuracies.pop(ERM, None)
    comparisons = []
    example_errors = []
    if erm_accuracy is not None:
        changes = changes_by_method(unit, partial(held_out_changes, unit))
        for method, accuracy in accuracies.items():
            comparisons.append(to_seed_domain_grid(accuracy - erm_accuracy, unit))
            gain_changes = complete_seeds(changes[method] - changes[ERM], unit)
            example_errors.append(example_error(gain_changes, unit))
    return Evidence(
        NOTHING_BEATS_ERM,
        comparisons,
        holds="below",
        threshold=margin,
        extreme="max",
        if_none="it needs ERM and another algorithm",
        example_errors=example_errors,
    )


def error_saved(points: pd.DataFrame) -> float:
    """Return how much knowing an algorithm's complexity helps to predict its accuracy.

    Each algorithm is left out in turn, and its accuracy is predicted from the others in two ways:
    by a parabola in log complexity, and by their median accuracy.

    Parameters
    ----------
    points
        A row for each trial, with its `algorithm`, `complexity` and `accuracy` (from 0 to 1).

    Returns
    -------
    float
        The median's mean absolute error minus the parabola's, in percentage points. It is NaN if
        there are too few algorithms.
    """
    (saving,) = _errors_saved(points, 100 * points[["accuracy"]].to_numpy())
    return float(saving)


def _errors_saved(points: pd.DataFrame, accuracies: Floats) -> Floats:
    """Return `error_saved` for each column of `accuracies`, which are in percent."""
    if points.algorithm.nunique() < MIN_ALGORITHMS:
        return np.full(accuracies.shape[1], np.nan)
    log_complexity = np.log(points.complexity.to_numpy())
    # The columns are x², x and 1.
    design = np.vander(log_complexity - log_complexity.mean(), 3)

    savings = []
    for algorithm in points.algorithm.unique():
        is_test = (points.algorithm == algorithm).to_numpy()
        y_train = accuracies[~is_test]
        y_test = accuracies[is_test]
        coefficients = np.linalg.lstsq(design[~is_test], y_train)[0]
        y_pred = np.clip(design[is_test] @ coefficients, y_train.min(axis=0), y_train.max(axis=0))
        median_errors = np.abs(y_test - np.median(y_train, axis=0))
        parabola_errors = np.abs(y_test - y_pred)
        savings.append(np.mean(median_errors - parabola_errors, axis=0))
    return np.mean(savings, axis=0)
