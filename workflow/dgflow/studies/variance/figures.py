"""The figures of the study `variance`."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dgflow.experiments.unit import MethodSpec
from dgflow.report.style import BLACK, label, log_scale, panels
from dgflow.studies.networks.panels import method_style, split_into_panels
from dgflow.studies.networks.results import rows_of_method
from dgflow.studies.shared.results import ReportData
from dgflow.studies.variance.results import VarianceResults
from dgflow.theory.risk_variance import Floats
from dgflow.theory.robust import worst_case

MARKER_AREA = 30
MARKER_AREA_RANGE = [10, 80]

# The values of ρ are closest together near 0, where the worst-case risk rises fastest.
RADII = np.linspace(0, 1, 21) ** 2
MARKED_RADIUS_INDICES = [10, 15, 20]


def variance_lambda(results: ReportData[VarianceResults]) -> Figure:
    """Plot each trial's gain over ERM against its penalty weight λ.

    If ERM was not run, the plot shows plain scores, and a marker's size shows the learning rate.
    """
    trials_by_unit = {unit: _trials_with_penalty(unit) for unit in results.units}
    method_groups = []
    for unit, trials in trials_by_unit.items():
        penalised_algorithms = set(trials.algorithm[trials.penalty > 0])
        methods = [method for method in unit.methods if method.algorithm in penalised_algorithms]
        method_groups += [(unit, group) for group in split_into_panels(methods)]

    figure, stacks = panels(len(method_groups), stacked=2)
    for (unit, group), stack in zip(method_groups, stacks, strict=True):
        has_erm = any(method.algorithm == "ERM" for method in unit.methods)
        quantity = "gain over ERM (points)" if has_erm else unit.scale.label
        score_names = {unit.id_column: "In-distribution", unit.ood_column: "Held-out"}
        for axes, (column, score_name) in zip(stack, score_names.items(), strict=True):
            trials = trials_by_unit[unit]
            trials = trials.assign(shown=_shown_scores(unit, trials, column, has_erm))
            for method in group:
                _scatter_trials(axes, results, trials, method, has_erm)
            if has_erm and axes.has_data():
                axes.axhline(0, color=BLACK, linestyle="--", label="ERM")
            log_scale(axes)
            title = unit.title if axes is stack[0] else ""
            label(axes, title, x="Weight of the penalty, λ", y=f"{score_name}\n{quantity}")
    return figure


def _trials_with_penalty(unit: VarianceResults) -> pd.DataFrame:
    """Return the unit's trials, with their λ in the column `penalty` (NaN if they have none).

    A trial has the same index as the ERM trial that it is paired with.
    """
    trials = unit.trials().set_index(["batches", "seed", "trial", "held_out"], drop=False)
    trials = trials[trials.held_out.isin(unit.held_out)]
    return trials.assign(penalty=trials.get("lambda", np.nan))


def _shown_scores(
    unit: VarianceResults, trials: pd.DataFrame, column: str, has_erm: bool
) -> pd.Series:
    """Return the trials' scores in points if ERM's will be subtracted, or else as in tables."""
    if has_erm:
        return unit.scale.points(trials[column])
    return unit.scale.metric.display_factor * trials[column]


def _scatter_trials(
    axes: Axes,
    results: ReportData[VarianceResults],
    trials: pd.DataFrame,
    method: MethodSpec,
    has_erm: bool,
) -> None:
    """Draw a point for each seed and trial of one method, averaged over the held-out domains."""
    method_trials = rows_of_method(trials[trials.penalty > 0], method.algorithm, method.batches)
    scores = method_trials.shown
    if has_erm:
        erm_trials = trials[trials.algorithm == "ERM"]
        scores = scores - erm_trials.shown
    points = method_trials[["penalty", "lr"]].assign(score=scores).dropna()
    points = points.groupby(["seed", "trial"]).mean()
    if points.empty:
        return

    areas: float | Floats
    if has_erm:
        areas = MARKER_AREA
    else:
        log_lr_range = np.log([trials.lr.min(), trials.lr.max()])
        areas = np.interp(np.log(points.lr), log_lr_range, MARKER_AREA_RANGE)
    look = method_style(results, method)
    look["facecolor"] = look["color"] if method.batches == "proportional" else "none"
    axes.scatter(points.penalty, points.score, s=areas, label=_legend_name(method), **look)


def variance_worst_case(results: ReportData[VarianceResults]) -> Figure:
    """Plot worst-case risk against the radius ρ, with a panel for each algorithm beside ERM."""
    curves_by_unit = {unit: _worst_case_curves(unit) for unit in results.units}
    panel_subjects = [
        (unit, algorithm)
        for unit, curves in curves_by_unit.items()
        for algorithm in _panel_algorithms(curves)
    ]

    figure, stacks = panels(len(panel_subjects))
    first_panel_by_unit: dict[VarianceResults, Axes] = {}
    for (unit, algorithm), (axes,) in zip(panel_subjects, stacks, strict=True):
        if unit in first_panel_by_unit:
            axes.sharey(first_panel_by_unit[unit])
        else:
            first_panel_by_unit[unit] = axes
        for method, risks in curves_by_unit[unit].items():
            if method.algorithm not in (algorithm, "ERM"):
                continue
            axes.plot(
                RADII,
                risks,
                linestyle="-" if method.batches == "proportional" else "--",
                markevery=MARKED_RADIUS_INDICES,
                label=_legend_name(method),
                **method_style(results, method),
            )
        title = f"{unit.display_name(algorithm)}: {unit.title}"
        label(axes, title, x="Size of the shift, ρ", y=f"Worst-case {unit.loss_name}")
    return figure


def _worst_case_curves(unit: VarianceResults) -> dict[MethodSpec, Floats]:
    """Return each method's worst-case risk at the `RADII`, averaged over its selected models."""
    methods = {(method.algorithm, method.batches): method for method in unit.methods}
    model_curves = defaultdict(list)
    for snapshot in unit.selected(unit.rules[:1]):
        groups = unit.group_losses(snapshot)
        curve = [worst_case(groups.risks, radius, anchor=groups.anchor).risk for radius in RADII]
        model_curves[methods[snapshot.method]].append(curve)
    return {method: np.mean(curves, axis=0) for method, curves in model_curves.items()}


def _panel_algorithms(methods: Iterable[MethodSpec]) -> list[str]:
    """Return the algorithms that get a panel. ERM is in every panel, and gets one only if alone."""
    algorithms = [method.algorithm for method in methods if method.algorithm != "ERM"]
    if not algorithms:
        return ["ERM"]
    return list(dict.fromkeys(algorithms))


def _legend_name(method: MethodSpec) -> str:
    return f"{method.algorithm}, {method.batches}"
