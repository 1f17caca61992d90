import seaborn as sns
from matplotlib.figure import Figure

from dgflow.report.style import BLUE, VERMILION, label, panels
from dgflow.studies.linear.results import LinearFindings
from dgflow.studies.shared.findings import Results
from dgflow.studies.shared.jobs import Exhibit

CURVES = (("seen", BLUE, "o", "-"), ("novel", VERMILION, "s", "--"))


@Exhibit(
    "figure",
    title="Accuracy against C, on seen and novel domains",
    caption="Both curves are scored on the target domain's test split, and averaged over targets "
    "and seeds. A seen target is among the training domains, at the same total size. Vertical "
    "lines mark the best C; bands show the s.d. over seeds.",
)
def linear_curves(results: Results[LinearFindings]) -> Figure:
    """The complexity paper's Figure 1."""
    figure, columns = panels(len(results.cells))
    for cell, (axes,) in zip(results.cells, columns, strict=True):
        by_seed = 100 * cell.curves().groupby(["seed", "log2_c"])[["seen", "novel"]].mean()
        for name, colour, marker, dashes in CURVES:
            look = {"color": colour, "marker": marker, "markersize": 3.5, "label": f"{name} domain"}
            sns.lineplot(by_seed, x="log2_c", y=name, errorbar="sd", ax=axes, **look)
            best = by_seed[name].groupby("log2_c").mean().idxmax()
            axes.axvline(best, color=colour, linestyle=dashes, label=f"best C, {name}")
        axes.locator_params(axis="x", integer=True)
        label(axes, cell.title, "log₂ C", "Accuracy (%)")
    return figure
