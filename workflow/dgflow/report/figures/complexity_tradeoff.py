"""The complexity paper's Figure 2."""

from matplotlib.figure import Figure

from dgflow.report.complexity_panels import plot_algorithms, plot_checkpoints
from dgflow.report.neural_results import complexities
from dgflow.report.results import Results
from dgflow.report.style import label, panels

STUDIES = ("complexity",)
NEEDS = "frozen features"
TITLE = "Held-out accuracy against complexity"
CAPTION = (
    "Above, each trial of each algorithm at its selected checkpoint; bars show the s.d. of "
    "complexity over held-out domains. Below, the checkpoints of one long ERM run. Points are "
    "means over held-out domains and seeds."
)


def draw(results: Results) -> Figure:
    has_curves = any(cell.settings["curve_steps"] != 0 for cell in results.cells)
    figure, columns = panels(len(results.cells), stacked=1 + has_curves)
    for cell, column in zip(results.cells, columns, strict=True):
        points = complexities(cell)
        plot_algorithms(column[0], points, cell, results)
        label(column[0], cell.title, "Complexity", "Held-out accuracy (%)")
        if has_curves:
            column[1].sharex(column[0])
            plot_checkpoints(column[1], points)
            label(column[1], "ERM along its training", "Complexity", "Held-out accuracy (%)")
    return figure
