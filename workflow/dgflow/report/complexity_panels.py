"""Panels of accuracy against complexity, shared by Figures 2 and 3."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

from dgflow.report.neural_results import ordered_rows
from dgflow.report.results import Cell, Results
from dgflow.report.style import GREY, LOOKS, look_of
from dgflow.theory.risk_variance import Floats

FEWEST_POINTS_FOR_A_TREND = 4


def averaged(points: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """Means over seeds and then held-out domains, and the s.d. of complexity over the latter."""
    by_domain = (
        points.dropna(subset="complexity")
        .groupby([*by, "held_out"])[["complexity", "accuracy"]]
        .mean()
    )
    grouped = by_domain.groupby(by)
    means = grouped.mean().assign(spread=grouped.complexity.std().fillna(0))
    return means.assign(accuracy=100 * means.accuracy).reset_index()


def plot_algorithms(axes: Axes, points: pd.DataFrame, cell: Cell, results: Results) -> None:
    means = averaged(points[points.kind == "selected"], ["algorithm", "trial"])
    for name, _ in ordered_rows(cell):
        own, look = means[means.algorithm == name], look_of(name, results)
        axes.errorbar(
            own.complexity,
            own.accuracy,
            xerr=own.spread,
            fmt="none",
            color=look["color"],
            alpha=0.5,
            linewidth=0.8,
        )
        axes.scatter(
            own.complexity,
            own.accuracy,
            s=32,
            label=name,
            edgecolor="white",
            linewidth=0.4,
            zorder=3,
            **look,
        )


def plot_checkpoints(axes: Axes, points: pd.DataFrame) -> None:
    means = averaged(points[points.kind == "checkpoint"], ["step"])
    if len(means):
        axes.scatter(
            means.complexity, means.accuracy, s=9, color=GREY, linewidth=0, label="ERM checkpoints"
        )
    if means.complexity.nunique() >= FEWEST_POINTS_FOR_A_TREND:
        axes.plot(
            *trend(means.complexity.to_numpy(), means.accuracy.to_numpy()),
            color=LOOKS["ERM"][0],
            label="trend",
        )


def trend(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Support vector regression with a 6th-order polynomial kernel, both axes standardised."""
    regressor = make_pipeline(
        StandardScaler(), SVR(kernel="poly", degree=6, coef0=1, max_iter=10**7)
    )
    model = TransformedTargetRegressor(regressor, transformer=StandardScaler()).fit(x[:, None], y)
    along = np.linspace(x.min(), x.max(), 200)
    return along, model.predict(along[:, None])
