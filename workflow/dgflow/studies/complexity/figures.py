import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

from dgflow.experiments.unit import MethodSpec
from dgflow.report.style import BLACK, GREY, grid, label, panels
from dgflow.studies.complexity.results import ComplexityResults
from dgflow.studies.networks.panels import MOST_IN_A_PANEL, in_groups, look_in
from dgflow.studies.shared.results import ReportData
from dgflow.theory.risk_variance import Floats

FEWEST_POINTS_FOR_A_TREND = 4
MOST_DOMAINS_DRAWN = 27
MOST_PANELS_DOWN = 7


def complexity_tradeoff(results: ReportData[ComplexityResults]) -> Figure:
    """The complexity paper's Figure 2."""
    has_curves = any(unit.settings.curve_steps != 0 for unit in results.units)
    groups = {unit: in_groups(unit.methods) for unit in results.units}
    count = sum(map(len, groups.values()))
    # A unit's curve goes below its one panel, or else after its several.
    stacked = 1 + (has_curves and count == len(groups))
    figure, columns = panels((count + has_curves * len(groups)) // stacked, stacked)
    free = (axes for column in columns for axes in column)
    for unit, own in groups.items():
        points, (first, *others) = unit.complexities(), [next(free) for _ in own]
        for group, axes in zip(own, (first, *others), strict=True):
            _plot_algorithms(axes, points, results, unit, group)
            label(axes, unit.title, "Complexity", "Held-out accuracy (%)")
        for axes in others:
            axes.sharex(first)
            axes.sharey(first)
        if has_curves:
            (axes := next(free)).sharex(first)
            _plot_checkpoints(axes, points)
            label(axes, "ERM along its training", "Complexity", "Held-out accuracy (%)")
        first.autoscale()
    return figure


def complexity_by_domain(results: ReportData[ComplexityResults]) -> Figure:
    """The complexity paper's Figure 3."""
    every = results.held_out
    places = np.linspace(0, len(every) - 1, min(len(every), MOST_DOMAINS_DRAWN)).round()
    domains = [every[int(place)] for place in places]
    across = math.ceil((len(domains) + 1) / MOST_PANELS_DOWN)
    is_crowded = any(len(unit.methods) > MOST_IN_A_PANEL for unit in results.units)
    down, height = math.ceil((len(domains) + 1) / across), 2.8 if is_crowded else 1.7
    figure, axes = grid(down, across * len(results.units), height)
    figure.set_figwidth(figure.get_figwidth() * (1.5 if is_crowded else 1))
    for unit, block in zip(results.units, np.hsplit(axes, len(results.units)), strict=True):
        points, (*each, average) = unit.complexities(), block.flat[: len(domains) + 1]
        for spare in block.flat[len(domains) + 1 :]:
            spare.remove()
        for domain, panel in zip(domains, each, strict=True):
            panel.sharex(average)
            _plot_algorithms(panel, points[points.held_out == domain], results, unit, unit.methods)
            label(panel, f"{unit.shown(domain)} held out", y="Accuracy (%)")
        _plot_algorithms(average, points, results, unit, unit.methods)
        label(average, f"Average: {unit.title}", "Complexity", "Accuracy (%)")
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


def _plot_algorithms(
    axes: Axes,
    points: pd.DataFrame,
    results: ReportData[ComplexityResults],
    unit: ComplexityResults,
    rows: Sequence[MethodSpec],
) -> None:
    selected = points[points.kind == "selected"].dropna(subset="complexity")
    # Hollow and each of its own size, so that algorithms that coincide nest.
    largest = min(12, 3 + 2 * len(rows)) if len(rows) <= MOST_IN_A_PANEL else 7
    for row, size in zip(rows, np.linspace(largest, 5, len(rows)), strict=True):
        if len(runs := selected[selected.algorithm == row.algorithm]):
            own, look = _averaged(runs, ["trial"]), look_in(results, row)
            x, y, errors = own.complexity, own.accuracy, _accuracy_errors(runs, unit.domain_sizes)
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
