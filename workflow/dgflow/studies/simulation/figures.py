from functools import partial

import seaborn as sns
from matplotlib.figure import Figure

from dgflow.report.style import BLACK, BLUE, GREY, VERMILION, label, log_scale, look_of, panels
from dgflow.studies.shared.findings import Results
from dgflow.studies.shared.jobs import Exhibit
from dgflow.studies.simulation.results import SimulationFindings

GAINS = {"id_accuracy": "In-distribution gain (points)", "ood_accuracy": "New-domain gain (points)"}


@Exhibit(
    "figure",
    title="The best C against the number of domains (synthetic)",
    caption="The C with the lowest squared hinge risk on new domains: the mean over seeds, and its "
    "standard error.",
)
def simulation_best_c(results: Results[SimulationFindings]) -> Figure:
    figure, columns = panels(len(results.cells))
    for cell, (axes,) in zip(results.cells, columns, strict=True):
        paths = cell.paths()
        best = paths.loc[paths.groupby(["domain_size", "domains", "seed"]).true_risk.idxmin()]
        best["size"] = best.domain_size.map("{} examples a domain".format)
        line = partial(sns.lineplot, palette="colorblind", markers=True, dashes=False, ax=axes)
        line(best, x="domains", y="log2_c", errorbar="se", hue="size", style="size")
        log_scale(axes)
        label(axes, cell.title, "Training domains", "Best log₂ C")
    return figure


@Exhibit(
    "figure",
    in_report="folded",
    title="The true gap and its bound (synthetic)",
    caption="Ramp risk on new domains less that on the training set, for the C nearest to 1: the "
    "mean size of that gap over seeds, and Theorem 1's bound on it. A bound above 1 is vacuous.",
)
def simulation_gap(results: Results[SimulationFindings]) -> Figure:
    shown = [(cell, size) for cell in results.cells for size in cell.settings.domain_sizes]
    figure, columns = panels(len(shown))
    for (cell, size), (axes,) in zip(shown, columns, strict=True):
        log2_c, paths = min(cell.settings.log2_c, key=abs), cell.paths()
        own = paths[(paths.log2_c == log2_c) & (paths.domain_size == size)]
        line = partial(sns.lineplot, own.assign(gap=own.gap.abs()), x="domains", ax=axes)
        line(y="bound", errorbar=None, color=BLUE, marker="o", label="bound")
        line(y="gap", errorbar="se", color=VERMILION, marker="s", label="true gap")
        axes.axhline(1, color=GREY, linestyle=":", label="vacuous above")
        log_scale(axes)
        log_scale(axes, "y")
        title = f"{cell.title}: {size} examples a domain, log₂ C = {log2_c}"
        label(axes, title, "Training domains", "Gap in ramp risk")
    return figure


@Exhibit(
    "figure",
    title="Variance penalties against ERM on unbalanced domains (synthetic)",
    caption="True accuracy of a penalised logistic model less ERM's on the same data: the mean "
    "over seeds, and its standard error. Above, on the training mixture; below, on new domains.",
)
def simulation_weighting(results: Results[SimulationFindings]) -> Figure:
    shown = [(cell, size) for cell in results.cells for size in cell.settings.domain_sizes]
    figure, columns = panels(len(shown), stacked=2)
    for (cell, size), column in zip(shown, columns, strict=True):
        runs = cell.methods().query("domain_size == @size")
        for axes, (score, name) in zip(column, GAINS.items(), strict=True):
            accuracy = 100 * runs.pivot(index=["domains", "seed"], columns="method", values=score)
            gains = accuracy.sub(accuracy.ERM, axis=0)
            axes.axhline(0, color=BLACK, linestyle="--", label="ERM")
            for row in cell.rows[1:]:
                look = look_of(row.rank) | {"label": row.algorithm}
                sns.lineplot(gains, x="domains", y=row.algorithm, errorbar="se", ax=axes, **look)
            log_scale(axes)
            title = f"{cell.title}: {size} examples a domain on average"
            label(axes, title if axes is column[0] else "", "Training domains", name)
    return figure
