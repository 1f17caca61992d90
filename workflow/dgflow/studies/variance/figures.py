from collections import defaultdict

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dgflow.report.style import BLACK, label, log_scale, panels
from dgflow.studies.networks.crowds import in_groups, look_in
from dgflow.studies.networks.results import of_method
from dgflow.studies.shared.findings import Results
from dgflow.studies.shared.jobs import Exhibit, Row
from dgflow.studies.variance.results import VarianceFindings
from dgflow.theory.risk_variance import Floats
from dgflow.theory.robust import worst_case

SCORES = {"id_accuracy": "In-distribution", "ood_accuracy": "Held-out"}
RADII = np.linspace(0, 1, 21) ** 2


@Exhibit(
    "figure",
    title="What λ adds to ERM",
    caption="Each point is one trial of one seed at its best checkpoint, averaged over held-out "
    "domains, less ERM's same trial. The two share their learning rate, batch size, weight decay "
    "and dropout, which leaves λ and whatever else the method sets. Where ERM was not run, points "
    "are plain accuracies, and larger ones have a higher learning rate.",
)
def variance_lambda(results: Results[VarianceFindings]) -> Figure:
    trials = {cell: _trials_by_lambda(cell) for cell in results.cells}
    shown = []
    for cell, every in trials.items():
        has_lambda = {*every.algorithm[every.weight > 0]}
        rows = [row for row in cell.rows if row.algorithm in has_lambda]
        shown += [(cell, group) for group in in_groups(rows)]
    figure, columns = panels(len(shown), stacked=2)
    for (cell, group), column in zip(shown, columns, strict=True):
        every = trials[cell]
        erm = every[every.algorithm == "ERM"]
        has_erm = any(row.algorithm == "ERM" for row in cell.rows)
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
            unit = "gain (points)" if has_erm else "accuracy (%)"
            label(axes, cell.title if axes is column[0] else "", "λ", f"{name} {unit}")
    return figure


@Exhibit(
    "figure",
    title="Worst-case risk against ρ",
    caption="The selected models' exact worst validation risk over mixtures of the source domains "
    "within χ² distance ρ of the anchor, averaged over seeds and held-out domains. Lower is "
    "better.",
)
def variance_worst_case(results: Results[VarianceFindings]) -> Figure:
    curves = {cell: _worst_risks(cell) for cell in results.cells}
    shown = [
        (cell, method)
        for cell, own in curves.items()
        for method in dict.fromkeys(r.algorithm for r in own if r.algorithm != "ERM") or ["ERM"]
    ]
    figure, columns = panels(len(shown))
    first_panel: dict[VarianceFindings, Axes] = {}
    for (cell, method), (axes,) in zip(shown, columns, strict=True):
        if first_panel.setdefault(cell, axes) is not axes:
            axes.sharey(first_panel[cell])
        for row, risks in curves[cell].items():
            if row.algorithm in (method, "ERM"):
                dashes, look = "-" if row.batches == "proportional" else "--", look_in(results, row)
                axes.plot(RADII, risks, dashes, markevery=[10, 15, 20], label=_name(row), **look)
        label(axes, f"{cell.shown(method)}: {cell.title}", "ρ", f"Worst-case {cell.loss_name}")
    return figure


def _trials_by_lambda(cell: VarianceFindings) -> pd.DataFrame:
    every = cell.trials().set_index(["batches", "seed", "trial", "held_out"], drop=False)
    every = every[every.held_out.isin(cell.held_out)]
    return every.assign(weight=every.get("lambda", np.nan))


def _name(row: Row) -> str:
    return f"{row.algorithm}, {row.batches}"


def _worst_risks(cell: VarianceFindings) -> dict[Row, Floats]:
    each_model, rows = defaultdict(list), {(row.algorithm, row.batches): row for row in cell.rows}
    for snapshot in cell.selected(cell.rules[:1]):
        groups = cell.group_losses(snapshot)
        risks = [worst_case(groups.risks, rho, anchor=groups.anchor).risk for rho in RADII]
        each_model[rows[snapshot.method]].append(risks)
    return {row: np.mean(risks, axis=0) for row, risks in each_model.items()}
