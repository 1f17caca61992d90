from collections.abc import Iterator

import numpy as np
import pandas as pd

from dgflow.studies.complexity.results import ComplexityResults
from dgflow.studies.shared.verdicts import KEYS, Claim, Evidence, grid_of

EXPLAINS = Claim(
    4,
    "Complexity explains the accuracy differences between algorithms.",
    "points of prediction error saved by knowing complexity",
)
ERM_HOLDS = Claim(5, "No algorithm beats ERM.", "points, the best other algorithm minus ERM")
FEWEST = 4  # algorithms, so that a parabola can be fitted without each


def evidence_of(unit: ComplexityResults, margin: float) -> Iterator[Evidence]:
    points = unit.complexities().query("kind == 'selected' and complexity > 0")
    saved = points.groupby(KEYS)[["algorithm", "complexity", "accuracy"]].apply(error_saved)
    enough = points.algorithm.nunique() >= FEWEST
    lacking = f"it needs the complexity of {FEWEST} algorithms or more, on frozen features"
    yield Evidence(EXPLAINS, [grid_of(saved, unit)] if enough else [], "above", if_none=lacking)

    accuracies = unit.points("ood_accuracy")
    erm = accuracies.pop(("ERM", "balanced"), None)
    gains = [] if erm is None else [grid_of(other - erm, unit) for other in accuracies.values()]
    lacking = "it needs ERM and another algorithm"
    yield Evidence(ERM_HOLDS, gains, "below", margin, "max", if_none=lacking)


def error_saved(points: pd.DataFrame) -> float:
    """How much better, in points, a parabola in log complexity predicts an unseen algorithm.

    Each algorithm is predicted from the others, and the rival is their median accuracy.
    """
    if points.algorithm.nunique() < FEWEST:
        return np.nan
    x, y = np.log(points.complexity.to_numpy()), 100 * points.accuracy.to_numpy()
    powers, saved = np.vander(x - x.mean(), 3), []
    for name in points.algorithm.unique():
        unseen = (points.algorithm == name).to_numpy()
        known = y[~unseen]
        parabola = np.linalg.lstsq(powers[~unseen], known)[0]
        predicted = np.clip(powers[unseen] @ parabola, known.min(), known.max())
        saved.append(np.mean(np.abs(y[unseen] - np.median(known)) - np.abs(y[unseen] - predicted)))
    return float(np.mean(saved))
