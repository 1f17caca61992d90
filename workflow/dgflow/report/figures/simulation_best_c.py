"""The best C against the number of domains."""

import seaborn as sns
from matplotlib.figure import Figure

from dgflow.report.results import Results
from dgflow.report.simulation_results import simulated
from dgflow.report.style import label, log_scale, panels

STUDIES = ("simulation",)
TITLE = "The best C against the number of domains (synthetic)"
CAPTION = (
    "The C with the lowest squared hinge risk on new domains: the mean over seeds, and its "
    "standard error."
)


def draw(results: Results) -> Figure:
    figure, columns = panels(len(results.cells))
    for cell, (axes,) in zip(results.cells, columns, strict=True):
        paths = simulated(cell, "paths")
        best = paths.loc[paths.groupby(["domain_size", "domains", "seed"]).true_risk.idxmin()]
        best["size"] = best.domain_size.map("{} examples a domain".format)
        style = {
            "hue": "size",
            "style": "size",
            "palette": "colorblind",
            "markers": True,
            "dashes": False,
        }
        sns.lineplot(best, x="domains", y="log2_c", errorbar="se", ax=axes, **style)
        log_scale(axes)
        label(axes, cell.title, "Training domains", "Best log₂ C")
    return figure
