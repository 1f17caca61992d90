from typing import Any

from matplotlib.figure import Figure

from dgflow.experiments.unit import MethodSpec
from dgflow.report.style import label, panels
from dgflow.studies.networks.panels import in_groups, look_in
from dgflow.studies.networks.results import NetworkResults, of_method
from dgflow.studies.shared.results import ReportData

SCORES = {"validation": "Validation accuracy (%)", "held_out": "Held-out accuracy (%)"}


def learning_curves(results: ReportData[NetworkResults[Any]]) -> Figure:
    by_unit = {unit: unit.learning_curves() for unit in results.units}
    shown = [(unit, group) for unit in by_unit for group in in_groups(_trained(unit))]
    figure, columns = panels(len(shown), stacked=2)
    for (unit, group), column in zip(shown, columns, strict=True):
        curves = by_unit[unit]
        # The untrained network would take up most of the axis.
        curves = curves[(curves.step > 0) | (curves.step.nunique() < 3)]
        for axes, (score, name) in zip(column, SCORES.items(), strict=True):
            for row in group:
                is_second = row != next(first for first in unit.methods if first.rank == row.rank)
                own = of_method(curves, row.algorithm, row.batches)
                if len(means := 100 * own.groupby("step")[score].mean()):
                    method = unit.method_name(row.algorithm, row.batches, ", ")
                    look = {
                        "label": method if is_second else row.algorithm,
                        **look_in(results, row),
                    }
                    every = 1 + len(means) // 8
                    axes.plot(
                        means, "--" if is_second else "-", markevery=every, markersize=4, **look
                    )
            title = f"{unit.study}: {unit.title}" if axes is column[0] else ""
            label(axes, title, "Step", name)
    return figure


def _trained(unit: NetworkResults[Any]) -> list[MethodSpec]:
    """Without the linear model, which has no batches and no curve."""
    return [row for row in unit.methods if row.batches]
