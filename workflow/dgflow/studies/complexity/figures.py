import math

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
MOST_DOMAINS_DRAWN = 27
MOST_PANELS_DOWN = 7


@Exhibit(
    "figure",
    needs="frozen features",
    title="Held-out accuracy against complexity",
    caption="Above, each trial of each algorithm at its selected checkpoint. Bars show the s.d. of "
    "complexity over held-out domains, and the standard error of accuracy over seeds, or with one "
    "seed over examples. Below, the checkpoints of one long ERM run. Points are "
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
    caption="Each point is one trial of an algorithm, averaged over seeds. The last panel averages "
    "all domains, and bars are as in the figure above. Of more than 27 domains, 27 are drawn, "
    "evenly spaced in order of name.",
)
def complexity_by_domain(results: Results[ComplexityFindings]) -> Figure:
    """The complexity paper's Figure 3."""
    every = results.held_out
    places = np.linspace(0, len(every) - 1, min(len(every), MOST_DOMAINS_DRAWN)).round()
    domains = [every[int(place)] for place in places]
    across = math.ceil((len(domains) + 1) / MOST_PANELS_DOWN)
    figure, axes = grid(math.ceil((len(domains) + 1) / across), across * len(results.cells), 1.7)
    for cell, block in zip(results.cells, np.hsplit(axes, len(results.cells)), strict=True):
        points, (*each, average) = cell.complexities(), block.flat[: len(domains) + 1]
        for spare in block.flat[len(domains) + 1 :]:
            spare.remove()
        for domain, panel in zip(domains, each, strict=True):
            panel.sharex(average)
            _plot_algorithms(panel, points[points.held_out == domain], cell)
            label(panel, f"{cell.shown(domain)} held out", y="Accuracy (%)")
        _plot_algorithms(average, points, cell)
        label(average, f"Average: {cell.title}", "Complexity", "Accuracy (%)")
    return figure


def _averaged(points: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """Means over seeds and then held-out domains, and the s.d. of complexity over the latter."""
    measured = points.dropna(subset="complexity")
    grouped = measured.groupby([*by, "held_out"])[["complexity", "accuracy"]].mean().groupby(by)
    means = grouped.mean().assign(spread=grouped.complexity.std().fillna(0))
    return means.assign(accuracy=100 * means.accuracy).reset_index()


def _accuracy_errors(points: pd.DataFrame, sizes: dict[str, int]) -> pd.Series:
    """By trial: the standard error (points) over seeds, or for one seed the binomial one."""
    over_seeds = points.groupby(["trial", "seed"]).accuracy.mean().groupby("trial").sem()
    variances = points.accuracy * (1 - points.accuracy) / points.held_out.map(sizes)
    by_trial = variances.groupby(points.trial)
    return 100 * over_seeds.fillna(np.sqrt(by_trial.sum()) / by_trial.size())


def _plot_algorithms(axes: Axes, points: pd.DataFrame, cell: ComplexityFindings) -> None:
    selected = points[points.kind == "selected"].dropna(subset="complexity")
    # Hollow and each of its own size, so that algorithms that coincide nest.
    sizes = np.linspace(min(12, 3 + 2 * len(cell.rows)), 5, len(cell.rows))
    for row, size in zip(cell.rows, sizes, strict=True):
        if len(runs := selected[selected.algorithm == row.algorithm]):
            own, look = _averaged(runs, ["trial"]), look_of(row.rank)
            x, y, errors = own.complexity, own.accuracy, _accuracy_errors(runs, cell.domain_sizes)
            axes.errorbar(x, y, errors, own.spread, "none", color=look["color"], alpha=0.4, lw=0.7)
            axes.plot(x, y, ls="", ms=size, mfc="none", mew=1, label=row.algorithm, **look)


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
