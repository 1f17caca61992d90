"""Weighting correction and RVP against ERM, on unbalanced domains."""

import seaborn as sns
from matplotlib.figure import Figure

from dgflow.report.results import Results
from dgflow.report.simulation_results import simulated
from dgflow.report.style import label, log_scale, look_of, panels

STUDIES = ("simulation",)
TITLE = "Variance penalties against ERM on unbalanced domains (synthetic)"
CAPTION = (
    "True accuracy of a penalised logistic model less ERM's on the same data: the mean over "
    "seeds, and its standard error. Above, on the training mixture; below, on new domains."
)

SCORES = {
    "id_accuracy": "In-distribution gain (points)",
    "ood_accuracy": "New-domain gain (points)",
}


def draw(results: Results) -> Figure:
    shown = [(cell, size) for cell in results.cells for size in cell.settings["domain_sizes"]]
    figure, columns = panels(len(shown), stacked=2)
    for (cell, size), column in zip(shown, columns, strict=True):
        runs = simulated(cell, "methods").query("domain_size == @size")
        for axes, (score, name) in zip(column, SCORES.items(), strict=True):
            accuracy = 100 * runs.pivot(index=["domains", "seed"], columns="method", values=score)
            gains = accuracy.sub(accuracy.ERM, axis=0)
            axes.axhline(0, color=look_of("ERM", results)["color"], linestyle="--", label="ERM")
            for method in ("WeightingCorrection", "RVP"):
                sns.lineplot(
                    gains,
                    x="domains",
                    y=method,
                    errorbar="se",
                    label=method,
                    ax=axes,
                    **look_of(method, results),
                )
            log_scale(axes)
            title = (
                f"{cell.title}: {size} examples a domain on average" if axes is column[0] else ""
            )
            label(axes, title, "Training domains", name)
    return figure
