"""The two claims that the study `complexity` tests, and the evidence for them."""

import numpy as np
import pandas as pd

from dgflow.studies.complexity.results import ComplexityResults
from dgflow.studies.shared.verdicts import PAIRING_KEYS, Claim, Evidence, to_seed_domain_grid

COMPLEXITY_EXPLAINS_ACCURACY = Claim(
    number=4,
    statement="Complexity explains the accuracy differences between algorithms.",
    measure="points of prediction error saved by knowing complexity",
)
NOTHING_BEATS_ERM = Claim(
    number=5,
    statement="No algorithm beats ERM.",
    measure="points, the best other algorithm minus ERM",
)

MIN_ALGORITHMS = 4
"""When one algorithm is left out, three must remain to fit a parabola to."""


def collect_evidence(unit: ComplexityResults, margin: float) -> list[Evidence]:
    """Return the evidence for both claims. A lead over ERM only counts beyond `margin` points."""
    return [_complexity_evidence(unit), _erm_evidence(unit, margin)]


def _complexity_evidence(unit: ComplexityResults) -> Evidence:
    """Measure how well complexity predicts accuracy, for each seed and held-out domain."""
    points = unit.complexities().query("kind == 'selected' and complexity > 0")
    comparisons = []
    if points.algorithm.nunique() >= MIN_ALGORITHMS:
        groups = points.groupby(PAIRING_KEYS)[["algorithm", "complexity", "accuracy"]]
        comparisons.append(to_seed_domain_grid(groups.apply(error_saved), unit))
    return Evidence(
        COMPLEXITY_EXPLAINS_ACCURACY,
        comparisons,
        holds="above",
        if_none=(
            f"it needs the complexity of {MIN_ALGORITHMS} algorithms or more, on frozen features"
        ),
    )


def _erm_evidence(unit: ComplexityResults, margin: float) -> Evidence:
    """Compare each other algorithm's held-out accuracy with ERM's."""
    accuracies = unit.points("ood_accuracy")
    erm_accuracy = accuracies.pop(("ERM", "balanced"), None)
    comparisons = []
    if erm_accuracy is not None:
        comparisons = [
            to_seed_domain_grid(accuracy - erm_accuracy, unit) for accuracy in accuracies.values()
        ]
    return Evidence(
        NOTHING_BEATS_ERM,
        comparisons,
        holds="below",
        threshold=margin,
        extreme="max",
        if_none="it needs ERM and another algorithm",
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
    if points.algorithm.nunique() < MIN_ALGORITHMS:
        return np.nan
    log_complexity = np.log(points.complexity.to_numpy())
    accuracy = 100 * points.accuracy.to_numpy()
    # The columns are x², x and 1.
    design = np.vander(log_complexity - log_complexity.mean(), 3)

    savings = []
    for algorithm in points.algorithm.unique():
        is_test = (points.algorithm == algorithm).to_numpy()
        y_train = accuracy[~is_test]
        y_test = accuracy[is_test]
        coefficients = np.linalg.lstsq(design[~is_test], y_train)[0]
        y_pred = np.clip(design[is_test] @ coefficients, y_train.min(), y_train.max())
        median_errors = np.abs(y_test - np.median(y_train))
        parabola_errors = np.abs(y_test - y_pred)
        savings.append(np.mean(median_errors - parabola_errors))
    return float(np.mean(savings))
