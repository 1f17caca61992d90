"""The papers' seven claims, as paired differences to be judged."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd

from dgflow.report import linear_results, neural_results
from dgflow.report.results import Cell
from dgflow.report.risk_results import NOT_APPLICABLE, has_equal_domains
from dgflow.theory.risk_variance import Floats

STATEMENTS = {
    1: "The best C for novel domains is smaller than for seen ones.",
    2: "Domain-wise selection picks a smaller C than instance-wise.",
    3: "Domain-wise selection is at least as accurate on the held-out domain.",
    4: "Complexity explains the accuracy differences between algorithms.",
    5: "No algorithm beats ERM.",
    6: "Weighting correction beats V-REx and RVP in distribution.",
    7: "Weighting correction does not consistently beat ERM.",
}
EFFECTS = {
    1: "log₂ C, novel minus seen",
    2: "log₂ C, domain-wise minus instance-wise",
    3: "points, domain-wise minus instance-wise",
    4: "points of prediction error saved by knowing complexity",
    5: "points, the best other algorithm minus ERM",
    6: "points, weighting correction minus its best rival",
    7: "points, weighting correction minus ERM where it gains least",
}
# Rounding two choices to whole powers of 2 gives their difference this s.d.
GRID_NOISE = (2 / 12) ** 0.5
ACCURACY_NOISE = 0.1
FEWEST_ALGORITHMS = 4
KEYS = ["seed", "held_out"]


@dataclass(frozen=True)
class Evidence:
    claim: int
    comparisons: list[Floats]
    """Differences as (seeds, domains) grids; the claim is about their `extreme` mean."""
    holds: Literal["above", "below"]
    threshold: float = 0
    extreme: Literal["max", "min"] = "min"
    noise_floor: float = ACCURACY_NOISE
    largest: float = 100
    """No effect can be larger in size, so no interval need reach further."""
    if_none: str = ""
    """Why there would be no comparison."""


def evidence_of(cell: Cell, margin: float) -> Iterator[Evidence]:
    if cell.study == "linear":
        yield from _linear(cell, margin)
    elif cell.study == "complexity":
        yield from _complexity(cell, margin)
    elif cell.study == "variance":
        yield from _variance(cell)


def _grid(differences: pd.Series, cell: Cell) -> Floats:
    """Keeps the seeds that have every held-out domain."""
    if differences.empty:
        return np.empty((0, len(cell.held_out)))
    return differences.unstack("held_out").reindex(columns=cell.held_out).dropna().to_numpy(float)


def _linear(cell: Cell, margin: float) -> Iterator[Evidence]:
    best = linear_results.curves(cell).set_index("log2_c").groupby(KEYS)[["novel", "seen"]].idxmax()
    span = max(1, int(np.ptp(cell.settings["log2_c"])))
    smaller_c = partial(Evidence, holds="below", noise_floor=GRID_NOISE, largest=span)
    yield smaller_c(1, [_grid(best.novel - best.seen, cell)])
    runs = linear_results.selections(cell).pivot(
        index=KEYS, columns="selection", values=["log2_c", "accuracy"]
    )
    has_both = {"domain_wise", "instance_wise"} <= set(cell.settings["selection"])

    def gain(value: str, scale: int) -> list[Floats]:
        if not has_both:
            return []
        return [scale * _grid(runs[value].domain_wise - runs[value].instance_wise, cell)]

    lacking = "both kinds of selection must be run"
    yield smaller_c(2, gain("log2_c", 1), if_none=lacking)
    yield Evidence(3, gain("accuracy", 100), "above", -margin, if_none=lacking)


def _accuracies(cell: Cell, value: str) -> dict[tuple[str, str], pd.Series]:
    chosen = neural_results.selections(cell, ["training_domain"]).set_index(KEYS)
    return {
        (name, kind): 100
        * chosen[(chosen.algorithm == name) & (chosen.batches == kind)][value].astype(float)
        for name, kind in cell.rows
    }


def _complexity(cell: Cell, margin: float) -> Iterator[Evidence]:
    points = neural_results.complexities(cell).query("kind == 'selected' and complexity > 0")
    saved = points.groupby(KEYS)[["algorithm", "complexity", "accuracy"]].apply(error_saved)
    enough = points.algorithm.nunique() >= FEWEST_ALGORITHMS
    lacking = (
        f"it needs the complexity of {FEWEST_ALGORITHMS} algorithms or more, on frozen features"
    )
    yield Evidence(4, [_grid(saved, cell)] if enough else [], "above", if_none=lacking)

    accuracies = _accuracies(cell, "ood_accuracy")
    erm = accuracies.pop(("ERM", "balanced"), None)
    gains = [] if erm is None else [_grid(other - erm, cell) for other in accuracies.values()]
    yield Evidence(5, gains, "below", margin, "max", if_none="it needs ERM and another algorithm")


def error_saved(points: pd.DataFrame) -> float:
    """How much better, in points, a parabola in log complexity predicts an unseen algorithm.

    Each algorithm is predicted from the others, and the rival is their median accuracy.
    """
    if points.algorithm.nunique() < FEWEST_ALGORITHMS:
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


def _variance(cell: Cell) -> Iterator[Evidence]:
    accuracies = _accuracies(cell, "id_accuracy")
    own = accuracies.get(("WeightingCorrection", "proportional"))
    gains = (
        {} if own is None else {row: _grid(own - other, cell) for row, other in accuracies.items()}
    )
    rivals = {row: grid for row, grid in gains.items() if row[0] in ("VREx", "RVP")}
    if has_equal_domains(cell):
        yield Evidence(6, [], "above", if_none=f"not applicable: {NOT_APPLICABLE}")
    else:
        complete = len({name for name, _ in rivals}) == 2
        lacking = "it needs weighting correction, V-REx and RVP"
        yield Evidence(6, list(rivals.values()) if complete else [], "above", if_none=lacking)
    # To beat ERM consistently is to beat it whichever domain is held out.
    erm = gains.get(("ERM", "proportional"))
    each_domain = [] if erm is None else list(erm.T[:, :, None])
    yield Evidence(7, each_domain, "below", if_none="it needs weighting correction and ERM")
