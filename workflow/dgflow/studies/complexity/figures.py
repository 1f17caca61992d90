import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

from dgflow.report.style import BLACK, GREY, grid, label, look_of, panels
from dgflow.studies.complexity.results import ComplexityFindings
from dgflow.studies.shared.findings import Results
from dgflow.studies.shared.jobs import Exhibit
from dgflow.theory.risk_variance import Floats

FEWEST_POINTS_FOR_A_TREND = 4


@Exhibit(
    "figure",
    needs="frozen features",
    title="Held-out accuracy against complexity",
    caption="Above, each trial of each algorithm at its selected checkpoint; bars show the s.d. of "
    "complexity over held-out domains. Below, the checkpoints of one long ERM run. Points are "
    "means over held-out domains and seeds.",
)
def complexity_tradeoff(results: Results[ComplexityFindings]) -> Figure:
    """The complexity paper's Figure 2."""
    has_curves = any(cell.settings.curve_steps != 0 for cell in results.cells)
    figure, columns = panels(len(results.cells), stacked=1 + has_curves)
    for cell, column in zip(results.cells, columns, strict=True):
        points = cell.complexities()
        _plot_algorithms(column[0], points, cell)
        label(column[0], cell.title, "Complexity", "Held-out accuracy (%)")
        if has_curves:
            column[1].sharex(column[0])
            _plot_checkpoints(column[1], points)
            label(column[1], "ERM along its training", "Complexity", "Held-out accuracy (%)")
    return figure


@Exhibit(
    "figure",
    needs="frozen features",
    per_dataset=True,
    title="Accuracy against complexity, by held-out domain",
    caption="Each point is one trial of one algorithm, averaged over seeds. The last row averages "
    "the domains; its bars show the s.d. of complexity over them.",
)
def complexity_by_domain(results: Results[ComplexityFindings]) -> Figure:
    """The complexity paper's Figure 3."""
    figure, axes = grid(len(results.held_out) + 1, len(results.cells), height=1.7)
    for cell, column in zip(results.cells, axes.T, strict=True):
        points = cell.complexities()
        for domain, panel in zip(results.held_out, column, strict=False):
            panel.sharex(column[-1])
            _plot_algorithms(panel, points[points.held_out == domain], cell)
            label(panel, f"{domain} held out", y="Accuracy (%)")
        _plot_algorithms(column[-1], points, cell)
        label(column[-1], f"Average: {cell.title}", "Complexity", "Accuracy (%)")
    return figure


def _averaged(points: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """Means over seeds and then held-out domains, and the s.d. of complexity over the latter."""
    measured = points.dropna(subset="complexity")
    grouped = measured.groupby([*by, "held_out"])[["complexity", "accuracy"]].mean().groupby(by)
    means = grouped.mean().assign(spread=grouped.complexity.std().fillna(0))
    return means.assign(accuracy=100 * means.accuracy).reset_index()


def _plot_algorithms(axes: Axes, points: pd.DataFrame, cell: ComplexityFindings) -> None:
    means = _averaged(points[points.kind == "selected"], ["algorithm", "trial"])
    for row in cell.rows:
        own, look = means[means.algorithm == row.algorithm], look_of(row.rank)
        x, y = own.complexity, own.accuracy
        axes.errorbar(x, y, xerr=own.spread, fmt="none", color=look["color"], alpha=0.5, lw=0.8)
        axes.scatter(x, y, 32, label=row.algorithm, edgecolor="white", lw=0.4, zorder=3, **look)


def _plot_checkpoints(axes: Axes, points: pd.DataFrame) -> None:
    means = _averaged(points[points.kind == "checkpoint"], ["step"])
    x, y = means.complexity.to_numpy(), means.accuracy.to_numpy()
    if len(means):
        axes.scatter(x, y, s=9, color=GREY, linewidth=0, label="ERM checkpoints")
    if means.complexity.nunique() >= FEWEST_POINTS_FOR_A_TREND:
        axes.plot(*_trend(x, y), color=BLACK, label="trend")


def _trend(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Support vector regression with a 6th-order polynomial kernel, both axes standardised."""
    svr = SVR(kernel="poly", degree=6, coef0=1, max_iter=10**7)
    scaled = make_pipeline(StandardScaler(), svr)
    model = TransformedTargetRegressor(scaled, transformer=StandardScaler())
    along = np.linspace(x.min(), x.max(), 200)
    return along, model.fit(x[:, None], y).predict(along[:, None])
