"""Worst-case risk against the radius of the region, with ERM beside each method."""

from collections import defaultdict

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dgflow.report.neural_results import selected_models
from dgflow.report.results import Cell, Results
from dgflow.report.risk_results import group_losses, loss_name
from dgflow.report.style import label, look_of, panels
from dgflow.report.summaries import rules_of
from dgflow.theory.risk_variance import Floats
from dgflow.theory.robust import worst_case

STUDIES = ("variance",)
TITLE = "Worst-case risk against ρ"
CAPTION = (
    "The selected models' exact worst validation risk over mixtures of the source domains within "
    "χ² distance ρ of the anchor, averaged over seeds and held-out domains. Lower is better."
)

RADII = np.linspace(0, 1, 21) ** 2


def draw(results: Results) -> Figure:
    curves = {cell: _curves(cell) for cell in results.cells}
    shown = [
        (cell, method)
        for cell, own in curves.items()
        for method in dict.fromkeys(name for name, _ in own if name != "ERM") or ["ERM"]
    ]
    figure, columns = panels(len(shown))
    first_panel: dict[Cell, Axes] = {}
    for (cell, method), (axes,) in zip(shown, columns, strict=True):
        if first_panel.setdefault(cell, axes) is not axes:
            axes.sharey(first_panel[cell])
        for (name, batches), risks in curves[cell].items():
            if name in (method, "ERM"):
                dashes = "-" if batches == "proportional" else "--"
                axes.plot(
                    RADII,
                    risks,
                    dashes,
                    markevery=[10, 15, 20],
                    label=f"{name}, {batches}",
                    **look_of(name, results),
                )
        label(axes, f"{method}: {cell.title}", "ρ", f"Worst-case {loss_name(cell)}")
    return figure


def _curves(cell: Cell) -> dict[tuple[str, str], Floats]:
    each_model = defaultdict(list)
    for model in selected_models(cell, rules_of(cell)[:1]):
        groups = group_losses(cell, model)
        risks = [worst_case(groups.risks, rho, anchor=groups.anchor).risk for rho in RADII]
        each_model[model.names["algorithm"], model.names["batches"]].append(risks)
    return {row: np.mean(risks, axis=0) for row, risks in each_model.items()}
