from functools import partial

import seaborn as sns
from matplotlib.figure import Figure

from dgflow.report.style import BLACK, BLUE, GREY, VERMILION, label, log_scale, look_of, panels
from dgflow.studies.shared.results import ReportData
from dgflow.studies.simulation.results import SimulationResults

GAINS = {"id_accuracy": "In-distribution gain (points)", "ood_accuracy": "New-domain gain (points)"}


def simulation_best_c(results: ReportData[SimulationResults]) -> Figure:
    figure, columns = panels(len(results.units))
    for unit, (axes,) in zip(results.units, columns, strict=True):
        paths = unit.paths()
        best = paths.loc[paths.groupby(["domain_size", "domains", "seed"]).true_risk.idxmin()]
        best["size"] = best.domain_size.map("{} examples a domain".format)
        line = partial(sns.lineplot, palette="colorblind", markers=True, dashes=False, ax=axes)
        line(best, x="domains", y="log2_c", errorbar="se", hue="size", style="size")
        log_scale(axes)
        label(axes, unit.title, "Training domains", "Best log₂ C")
    return figure


def simulation_gap(results: ReportData[SimulationResults]) -> Figure:
    shown = [(unit, size) for unit in results.units for size in unit.settings.domain_sizes]
    figure, columns = panels(len(shown))
    for (unit, size), (axes,) in zip(shown, columns, strict=True):
        log2_c, paths = min(unit.settings.log2_c, key=abs), unit.paths()
        own = paths[(paths.log2_c == log2_c) & (paths.domain_size == size)]
        line = partial(sns.lineplot, own.assign(gap=own.gap.abs()), x="domains", ax=axes)
        line(y="bound", errorbar=None, color=BLUE, marker="o", label="bound")
        line(y="gap", errorbar="se", color=VERMILION, marker="s", label="true gap")
        axes.axhline(1, color=GREY, linestyle=":", label="vacuous above")
        log_scale(axes)
        log_scale(axes, "y")
        title = f"{unit.title}: {size} examples a domain, log₂ C = {log2_c}"
        label(axes, title, "Training domains", "Gap in ramp risk")
    return figure


def simulation_weighting(results: ReportData[SimulationResults]) -> Figure:
    shown = [(unit, size) for unit in results.units for size in unit.settings.domain_sizes]
    figure, columns = panels(len(shown), stacked=2)
    for (unit, size), column in zip(shown, columns, strict=True):
        runs = unit.method_scores().query("domain_size == @size")
        for axes, (score, name) in zip(column, GAINS.items(), strict=True):
            accuracy = 100 * runs.pivot(index=["domains", "seed"], columns="method", values=score)
            gains = accuracy.sub(accuracy.ERM, axis=0)
            axes.axhline(0, color=BLACK, linestyle="--", label="ERM")
            for row in unit.methods[1:]:
                look = look_of(row.rank) | {"label": row.algorithm}
                sns.lineplot(gains, x="domains", y=row.algorithm, errorbar="se", ax=axes, **look)
            log_scale(axes)
            title = f"{unit.title}: {size} examples a domain on average"
            label(axes, title if axes is column[0] else "", "Training domains", name)
    return figure
