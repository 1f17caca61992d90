from collections import defaultdict

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dgflow.experiments.unit import MethodSpec
from dgflow.report.style import BLACK, label, log_scale, panels
from dgflow.studies.networks.panels import in_groups, look_in
from dgflow.studies.networks.results import of_method
from dgflow.studies.shared.results import ReportData
from dgflow.studies.variance.results import VarianceResults
from dgflow.theory.risk_variance import Floats
from dgflow.theory.robust import worst_case

SCORES = {"id_accuracy": "In-distribution", "ood_accuracy": "Held-out"}
RADII = np.linspace(0, 1, 21) ** 2


def variance_lambda(results: ReportData[VarianceResults]) -> Figure:
    trials = {unit: _trials_by_lambda(unit) for unit in results.units}
    shown = []
    for unit, every in trials.items():
        has_lambda = {*every.algorithm[every.weight > 0]}
        rows = [row for row in unit.methods if row.algorithm in has_lambda]
        shown += [(unit, group) for group in in_groups(rows)]
    figure, columns = panels(len(shown), stacked=2)
    for (unit, group), column in zip(shown, columns, strict=True):
        every = trials[unit]
        erm = every[every.algorithm == "ERM"]
        has_erm = any(row.algorithm == "ERM" for row in unit.methods)
        for axes, (score, name) in zip(column, SCORES.items(), strict=True):
            for row in group:
                own = of_method(every[every.weight > 0], row.algorithm, row.batches)
                own = own.assign(y=100 * (own[score] - erm[score] if has_erm else own[score]))
                means = own[["weight", "y", "lr"]].dropna().groupby(["seed", "trial"]).mean()
                look, rates = look_in(results, row), np.log([every.lr.min(), every.lr.max()])
                sizes = 30 if has_erm else np.interp(np.log(means.lr), rates, [10, 80])
                look["facecolor"] = look["color"] if row.batches == "proportional" else "none"
                if len(means):
                    axes.scatter(means.weight, means.y, sizes, label=_name(row), **look)
            if has_erm and axes.has_data():
                axes.axhline(0, color=BLACK, linestyle="--", label="ERM")
            log_scale(axes)
            quantity = "gain (points)" if has_erm else "accuracy (%)"
            label(axes, unit.title if axes is column[0] else "", "λ", f"{name} {quantity}")
    return figure


def variance_worst_case(results: ReportData[VarianceResults]) -> Figure:
    curves = {unit: _worst_risks(unit) for unit in results.units}
    shown = [
        (unit, method)
        for unit, own in curves.items()
        for method in dict.fromkeys(r.algorithm for r in own if r.algorithm != "ERM") or ["ERM"]
    ]
    figure, columns = panels(len(shown))
    first_panel: dict[VarianceResults, Axes] = {}
    for (unit, method), (axes,) in zip(shown, columns, strict=True):
        if first_panel.setdefault(unit, axes) is not axes:
            axes.sharey(first_panel[unit])
        for row, risks in curves[unit].items():
            if row.algorithm in (method, "ERM"):
                dashes, look = "-" if row.batches == "proportional" else "--", look_in(results, row)
                axes.plot(RADII, risks, dashes, markevery=[10, 15, 20], label=_name(row), **look)
        label(axes, f"{unit.shown(method)}: {unit.title}", "ρ", f"Worst-case {unit.loss_name}")
    return figure


def _trials_by_lambda(unit: VarianceResults) -> pd.DataFrame:
    every = unit.trials().set_index(["batches", "seed", "trial", "held_out"], drop=False)
    every = every[every.held_out.isin(unit.held_out)]
    return every.assign(weight=every.get("lambda", np.nan))


def _name(row: MethodSpec) -> str:
    return f"{row.algorithm}, {row.batches}"


def _worst_risks(unit: VarianceResults) -> dict[MethodSpec, Floats]:
    each_model, rows = (
        defaultdict(list),
        {(row.algorithm, row.batches): row for row in unit.methods},
    )
    for snapshot in unit.selected(unit.rules[:1]):
        groups = unit.group_losses(snapshot)
        risks = [worst_case(groups.risks, rho, anchor=groups.anchor).risk for rho in RADII]
        each_model[rows[snapshot.method]].append(risks)
    return {row: np.mean(risks, axis=0) for row, risks in each_model.items()}
