from collections import defaultdict

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dgflow.report.style import BLACK, label, log_scale, look_of, panels
from dgflow.studies.networks.results import of_method
from dgflow.studies.shared.findings import Results
from dgflow.studies.shared.jobs import Exhibit, Row
from dgflow.studies.variance.results import VarianceFindings
from dgflow.theory.risk_variance import Floats
from dgflow.theory.robust import worst_case

SCORES = {"id_accuracy": "In-distribution accuracy (%)", "ood_accuracy": "Held-out accuracy (%)"}
RADII = np.linspace(0, 1, 21) ** 2


@Exhibit(
    "figure",
    title="Accuracy against λ",
    caption="Each point is one trial of one seed at its best checkpoint, averaged over held-out "
    "domains. Trials also differ in learning rate, batch size, weight decay and dropout. The line "
    "is ERM at the default settings.",
)
def variance_lambda(results: Results[VarianceFindings]) -> Figure:
    figure, columns = panels(len(results.cells), stacked=2)
    for cell, column in zip(results.cells, columns, strict=True):
        every = cell.trials()
        every = every[every.held_out.isin(cell.held_out)].assign(weight=every.get("lambda", np.nan))
        for axes, (score, name) in zip(column, SCORES.items(), strict=True):
            if len(erm := every[(every.algorithm == "ERM") & (every.trial == 0)][score]):
                axes.axhline(100 * erm.mean(), color=BLACK, linestyle="--", label="ERM")
            for row in cell.rows:
                own = of_method(every[every.weight > 0], row.algorithm, row.batches)
                means = own.groupby(["seed", "trial"])[["weight", score]].mean()
                look = look_of(row.rank)
                look["markerfacecolor"] = look["color"] if row.batches == "proportional" else "none"
                if len(means):
                    axes.plot(means.weight, 100 * means[score], ls="", label=_name(row), **look)
            log_scale(axes)
            label(axes, cell.title if axes is column[0] else "", "λ", name)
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
                dashes, look = "-" if row.batches == "proportional" else "--", look_of(row.rank)
                axes.plot(RADII, risks, dashes, markevery=[10, 15, 20], label=_name(row), **look)
        label(axes, f"{method}: {cell.title}", "ρ", f"Worst-case {cell.loss_name}")
    return figure


def _name(row: Row) -> str:
    return f"{row.algorithm}, {row.batches}"


def _worst_risks(cell: VarianceFindings) -> dict[Row, Floats]:
    each_model, rows = defaultdict(list), {(row.algorithm, row.batches): row for row in cell.rows}
    for snapshot in cell.selected(cell.rules[:1]):
        groups = cell.group_losses(snapshot)
        risks = [worst_case(groups.risks, rho, anchor=groups.anchor).risk for rho in RADII]
        each_model[rows[snapshot.method]].append(risks)
    return {row: np.mean(risks, axis=0) for row, risks in each_model.items()}
