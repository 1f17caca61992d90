"""The learning curves, which every study of networks contributes to."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dgflow.experiments.unit import MethodSpec
from dgflow.report.style import label, panels
from dgflow.studies.networks.panels import method_style, split_into_panels
from dgflow.studies.networks.results import NetworkResults, rows_of_method
from dgflow.studies.shared.results import ReportData

MAX_MARKERS_PER_CURVE = 8
MIN_CHECKPOINTS_TO_HIDE_START = 3


def learning_curves(results: ReportData[NetworkResults[Any]]) -> Figure:
    """Plot accuracy or MAE against the training step, with validation above and held-out below."""
    curves_by_unit = {unit: _hide_start(unit.learning_curves()) for unit in results.units}
    groups = []
    for unit in results.units:
        # The linear model has no batches, and no learning curve.
        networks = [method for method in unit.methods if method.batches]
        groups += [(unit, methods) for methods in split_into_panels(networks)]

    figure, columns = panels(len(groups), stacked=2)
    for (unit, methods), (upper, lower) in zip(groups, columns, strict=True):
        for method in methods:
            curves = rows_of_method(curves_by_unit[unit], method.algorithm, method.batches)
            style = _line_style(unit, method) | method_style(results, method)
            means = curves.groupby("step")[["validation", "held_out"]].mean()
            means *= unit.scale.metric.display_factor
            _plot_curve(upper, means.validation, style)
            _plot_curve(lower, means.held_out, style)
        label(upper, f"{unit.study}: {unit.title}", "Step", f"Validation {unit.scale.label}")
        label(lower, "", "Step", f"Held-out {unit.scale.label}")
    return figure


def _hide_start(curves: pd.DataFrame) -> pd.DataFrame:
    """Drop step 0, because the untrained network's score would take up most of the axis."""
    if curves.step.nunique() < MIN_CHECKPOINTS_TO_HIDE_START:
        return curves
    return curves[curves.step > 0]


def _line_style(unit: NetworkResults[Any], method: MethodSpec) -> dict[str, Any]:
    """Return a solid line for the first variant of an algorithm, and a dashed one for another.

    Variants differ in their batches or in fine-tuning. They share a rank, and so a colour.
    """
    variants = [other for other in unit.methods if other.rank == method.rank]
    if method == variants[0]:
        return {"linestyle": "-", "label": method.algorithm}
    return {"linestyle": "--", "label": unit.method_name(method.algorithm, method.batches, ", ")}


def _plot_curve(axes: Axes, means: pd.Series, style: dict[str, Any]) -> None:
    """Plot a method's mean scores, which are indexed by the step."""
    if means.empty:
        return
    marker_interval = 1 + len(means) // MAX_MARKERS_PER_CURVE
    axes.plot(means, markevery=marker_interval, markersize=4, **style)
