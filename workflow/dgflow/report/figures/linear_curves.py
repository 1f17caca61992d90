"""The complexity paper's Figure 1."""

import seaborn as sns
from matplotlib.figure import Figure

from dgflow.report.linear_results import curves
from dgflow.report.results import Results
from dgflow.report.style import BLUE, VERMILION, label, panels

STUDIES = ("linear",)
TITLE = "Accuracy against C, on seen and novel domains"
CAPTION = (
    "Both curves are scored on the target domain's test split, and averaged over targets and "
    "seeds. A seen target is among the training domains, at the same total size. Vertical lines "
    "mark the best C; bands show the s.d. over seeds."
)


def draw(results: Results) -> Figure:
    figure, columns = panels(len(results.cells))
    for cell, (axes,) in zip(results.cells, columns, strict=True):
        by_seed = 100 * curves(cell).groupby(["seed", "log2_c"])[["seen", "novel"]].mean()
        for name, colour, marker, dashes in (
            ("seen", BLUE, "o", "-"),
            ("novel", VERMILION, "s", "--"),
        ):
            look = {"color": colour, "marker": marker, "markersize": 3.5, "label": f"{name} domain"}
            sns.lineplot(by_seed, x="log2_c", y=name, errorbar="sd", ax=axes, **look)
            axes.axvline(
                by_seed[name].groupby("log2_c").mean().idxmax(), color=colour, linestyle=dashes
            )
        axes.locator_params(axis="x", integer=True)
        label(axes, cell.title, "log₂ C", "Accuracy (%)")
    return figure
