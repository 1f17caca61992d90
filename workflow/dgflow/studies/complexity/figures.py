"""The figures of the study `complexity`, which plot held-out accuracy against complexity.

Throughout, `points` is a data frame from `ComplexityResults.complexities`.
"""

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
from dgflow.studies.networks.panels import MAX_METHODS_PER_PANEL, method_style, split_into_panels
from dgflow.studies.shared.results import ReportData
from dgflow.theory.risk_variance import Floats

MIN_POINTS_FOR_TREND = 4
MAX_DOMAINS_DRAWN = 27
MAX_PANEL_ROWS = 7


def complexity_tradeoff(results: ReportData[ComplexityResults]) -> Figure:
    """Draw the complexity paper's Figure 2, which averages over the held-out domains.

    Each unit has a panel for each group of algorithms, and then one for the long ERM run.
    """
    has_curves = any(unit.settings.curve_steps != 0 for unit in results.units)
    groups_by_unit = {unit: split_into_panels(unit.methods) for unit in results.units}
    n_units = len(results.units)
    n_groups = sum(len(groups) for groups in groups_by_unit.values())
    if not has_curves:
        figure, columns = panels(n_groups)
    elif n_groups == n_units:
        # Every unit's algorithms fit in one panel, so its curve goes below them.
        figure, columns = panels(n_units, stacked=2)
    else:
        figure, columns = panels(n_groups + n_units)

    unused_axes = [axes for column in columns for axes in column]
    for unit, groups in groups_by_unit.items():
        points = unit.complexities()
        group_axes = [unused_axes.pop(0) for _ in groups]
        for methods, axes in zip(groups, group_axes, strict=True):
            _plot_algorithms(axes, points, results, unit, methods)
            label(axes, unit.title, "Complexity", "Held-out accuracy (%)")
        first_axes = group_axes[0]
        for axes in group_axes[1:]:
            axes.sharex(first_axes)
            axes.sharey(first_axes)
        if has_curves:
            curve_axes = unused_axes.pop(0)
            curve_axes.sharex(first_axes)
            _plot_checkpoints(curve_axes, points)
            label(curve_axes, "ERM during one long run", "Complexity", "Held-out accuracy (%)")
        first_axes.autoscale()
    return figure


def complexity_by_domain(results: ReportData[ComplexityResults]) -> Figure:
    """Draw the complexity paper's Figure 3, which has a panel for each held-out domain.

    Each unit has a block of panels, the last of which is the average over all domains.
    """
    domains = _spread_evenly(results.held_out, MAX_DOMAINS_DRAWN)
    n_units = len(results.units)
    n_panels = len(domains) + 1
    n_columns = math.ceil(n_panels / MAX_PANEL_ROWS)
    n_rows = math.ceil(n_panels / n_columns)
    # Many algorithms need larger panels.
    is_crowded = any(len(unit.methods) > MAX_METHODS_PER_PANEL for unit in results.units)
    panel_height = 2.8 if is_crowded else 1.7
    figure, all_axes = grid(n_rows, n_columns * n_units, panel_height)
    if is_crowded:
        figure.set_figwidth(figure.get_figwidth() * 1.5)

    for unit, block in zip(results.units, np.hsplit(all_axes, n_units), strict=True):
        points = unit.complexities()
        *domain_axes, average_axes = block.flat[:n_panels]
        for spare_axes in block.flat[n_panels:]:
            spare_axes.remove()
        for domain, axes in zip(domains, domain_axes, strict=True):
            axes.sharex(average_axes)
            _plot_algorithms(axes, points[points.held_out == domain], results, unit, unit.methods)
            label(axes, f"Held out: {unit.display_name(domain)}", y="Accuracy (%)")
        _plot_algorithms(average_axes, points, results, unit, unit.methods)
        label(average_axes, f"Average: {unit.title}", "Complexity", "Accuracy (%)")
    return figure


def _spread_evenly(domains: list[str], max_count: int) -> list[str]:
    """Return at most `max_count` of the domains, evenly spaced through the list."""
    positions = np.linspace(0, len(domains) - 1, min(len(domains), max_count)).round()
    return [domains[int(position)] for position in positions]


def _plot_algorithms(
    axes: Axes,
    points: pd.DataFrame,
    results: ReportData[ComplexityResults],
    unit: ComplexityResults,
    methods: Sequence[MethodSpec],
) -> None:
    """Plot a marker with error bars for each trial of each method."""
    selected = points[points.kind == "selected"].dropna(subset="complexity")
    for method, marker_size in zip(methods, _marker_sizes(len(methods)), strict=True):
        runs = selected[selected.algorithm == method.algorithm]
        if runs.empty:
            continue
        trials = _average_points(runs, by="trial")
        look = method_style(results, method)
        axes.errorbar(
            trials.complexity,
            trials.accuracy,
            yerr=_accuracy_errors(runs, unit.domain_sizes),
            xerr=trials.complexity_std,
            fmt="none",
            color=look["color"],
            alpha=0.4,
            linewidth=0.7,
        )
        axes.plot(
            trials.complexity,
            trials.accuracy,
            linestyle="",
            markersize=marker_size,
            markerfacecolor="none",
            markeredgewidth=1,
            label=method.algorithm,
            **look,
        )


def _marker_sizes(n_methods: int) -> Floats:
    """Return decreasing sizes, so that hollow markers at the same spot nest and stay visible."""
    is_crowded = n_methods > MAX_METHODS_PER_PANEL
    largest = 7 if is_crowded else min(12, 3 + 2 * n_methods)
    return np.linspace(largest, 5, n_methods)


def _plot_checkpoints(axes: Axes, points: pd.DataFrame) -> None:
    """Plot the checkpoints of the long ERM run, and a trend line through them."""
    checkpoints = _average_points(points[points.kind == "checkpoint"], by="step")
    if checkpoints.empty:
        return
    complexity = checkpoints.complexity.to_numpy()
    accuracy = checkpoints.accuracy.to_numpy()
    axes.scatter(complexity, accuracy, s=9, color=GREY, linewidth=0, label="ERM checkpoints")
    if checkpoints.complexity.nunique() >= MIN_POINTS_FOR_TREND:
        trend_x, trend_y = _fit_trend(complexity, accuracy)
        axes.plot(trend_x, trend_y, color=BLACK, label="trend")


def _average_points(points: pd.DataFrame, by: str) -> pd.DataFrame:
    """Average over seeds and then over held-out domains, for each value of the column `by`.

    The result has the mean `complexity`, the mean `accuracy` in percent, and `complexity_std`,
    which is the standard deviation over the held-out domains.
    """
    measured = points.dropna(subset="complexity")
    domain_means = measured.groupby([by, "held_out"])[["complexity", "accuracy"]].mean()
    means = domain_means.groupby(by).mean()
    means["accuracy"] = 100 * means.accuracy
    means["complexity_std"] = domain_means.groupby(by).complexity.std().fillna(0)
    return means.reset_index()


def _accuracy_errors(points: pd.DataFrame, domain_sizes: dict[str, int]) -> pd.Series:
    """Return the standard error of each trial's mean accuracy, in percentage points.

    It is the error over seeds. With only one seed, it is the binomial error over test examples.
    """
    seed_means = points.groupby(["trial", "seed"]).accuracy.mean()
    seed_errors = seed_means.groupby("trial").sem()

    variances = points.accuracy * (1 - points.accuracy) / points.held_out.map(domain_sizes)
    trial_variances = variances.groupby(points.trial)
    binomial_errors = np.sqrt(trial_variances.sum()) / trial_variances.size()
    return 100 * seed_errors.fillna(binomial_errors)


def _fit_trend(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Return the x and y values of a smooth curve through some points.

    The curve is a support vector regression with a polynomial kernel of degree 6, which is fitted
    with both axes standardised.
    """
    svr = SVR(kernel="poly", degree=6, coef0=1, max_iter=10**7)
    model = TransformedTargetRegressor(
        make_pipeline(StandardScaler(), svr), transformer=StandardScaler()
    )
    model.fit(x[:, None], y)
    curve_x = np.linspace(x.min(), x.max(), 200)
    return curve_x, model.predict(curve_x[:, None])
