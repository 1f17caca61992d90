"""The true gap against the bound of Theorem 1, as domains are added."""

import seaborn as sns
from matplotlib.figure import Figure

from dgflow.report.results import Results
from dgflow.report.simulation_results import simulated
from dgflow.report.style import BLUE, GREY, VERMILION, label, log_scale, panels

STUDIES = ("simulation",)
TITLE = "The true gap and its bound (synthetic)"
CAPTION = (
    "Ramp risk on new domains less that on the training set, for the C nearest to 1: the mean "
    "size of that gap over seeds, and Theorem 1's bound on it. A bound above 1 is vacuous."
)


def draw(results: Results) -> Figure:
    shown = [(cell, size) for cell in results.cells for size in cell.settings["domain_sizes"]]
    figure, columns = panels(len(shown))
    for (cell, size), (axes,) in zip(shown, columns, strict=True):
        log2_c, paths = min(cell.settings["log2_c"], key=abs), simulated(cell, "paths")
        own = paths[(paths.log2_c == log2_c) & (paths.domain_size == size)].assign(
            gap=paths.gap.abs()
        )
        sns.lineplot(
            own,
            x="domains",
            y="bound",
            errorbar=None,
            color=BLUE,
            marker="o",
            label="bound",
            ax=axes,
        )
        sns.lineplot(
            own,
            x="domains",
            y="gap",
            errorbar="se",
            color=VERMILION,
            marker="s",
            label="true gap",
            ax=axes,
        )
        axes.axhline(1, color=GREY, linestyle=":", label="vacuous above")
        log_scale(axes)
        log_scale(axes, "y")
        label(
            axes,
            f"{cell.title}: {size} examples a domain, C = {2.0**log2_c:g}",
            "Training domains",
            "Gap in ramp risk",
        )
    return figure
