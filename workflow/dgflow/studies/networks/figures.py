from typing import Any

from matplotlib.figure import Figure

from dgflow.report.style import label, panels
from dgflow.studies.networks.crowds import in_groups, look_in
from dgflow.studies.networks.results import NetworkFindings, of_method
from dgflow.studies.shared.findings import Results
from dgflow.studies.shared.jobs import Exhibit, Row

SCORES = {"validation": "Validation accuracy (%)", "held_out": "Held-out accuracy (%)"}


@Exhibit(
    "figure",
    needs="networks",
    per_dataset=True,
    title="Learning curves",
    caption="Each method's selected trials, averaged over seeds and held-out domains. A curve that "
    "still rises at its end asks for more steps. Dashes mark proportional batches or fine-tuning "
    "beside a solid line of the same colour.",
)
def learning_curves(results: Results[NetworkFindings[Any]]) -> Figure:
    by_cell = {cell: cell.learning_curves() for cell in results.cells}
    shown = [(cell, group) for cell in by_cell for group in in_groups(_trained(cell))]
    figure, columns = panels(len(shown), stacked=2)
    for (cell, group), column in zip(shown, columns, strict=True):
        curves = by_cell[cell]
        # The untrained network would take up most of the axis.
        curves = curves[(curves.step > 0) | (curves.step.nunique() < 3)]
        for axes, (score, name) in zip(column, SCORES.items(), strict=True):
            for row in group:
                is_second = row != next(first for first in cell.rows if first.rank == row.rank)
                own = of_method(curves, row.algorithm, row.batches)
                if len(means := 100 * own.groupby("step")[score].mean()):
                    method = cell.method_name(row.algorithm, row.batches, ", ")
                    look = {
                        "label": method if is_second else row.algorithm,
                        **look_in(results, row),
                    }
                    every = 1 + len(means) // 8
                    axes.plot(
                        means, "--" if is_second else "-", markevery=every, markersize=4, **look
                    )
            title = f"{cell.study}: {cell.title}" if axes is column[0] else ""
            label(axes, title, "Step", name)
    return figure


def _trained(cell: NetworkFindings[Any]) -> list[Row]:
    """Without the linear model, which has no batches and no curve."""
    return [row for row in cell.rows if row.batches]
