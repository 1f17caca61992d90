"""The complexity paper's Figure 3."""

from matplotlib.figure import Figure

from dgflow.report.complexity_panels import plot_algorithms
from dgflow.report.neural_results import complexities
from dgflow.report.results import Results
from dgflow.report.style import grid, label
from dgflow.report.summaries import held_out_domains

STUDIES = ("complexity",)
PER_DATASET = True
NEEDS = "frozen features"
TITLE = "Accuracy against complexity, by held-out domain"
CAPTION = (
    "Each point is one trial of one algorithm, averaged over seeds. The last row averages the "
    "domains; its bars show the s.d. of complexity over them."
)


def draw(results: Results) -> Figure:
    domains = held_out_domains(results.cells)
    figure, axes = grid(len(domains) + 1, len(results.cells), height=1.7)
    for cell, column in zip(results.cells, axes.T, strict=True):
        points = complexities(cell)
        for domain, panel in zip(domains, column, strict=False):
            panel.sharex(column[-1])
            plot_algorithms(panel, points[points.held_out == domain], cell, results)
            label(panel, f"{domain} held out", y="Accuracy (%)")
        plot_algorithms(column[-1], points, cell, results)
        label(column[-1], f"Average: {cell.title}", "Complexity", "Accuracy (%)")
    return figure
