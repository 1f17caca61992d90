"""The figures of the study `simulation`. All have the number of source domains on the x axis."""

import seaborn as sns
from matplotlib.figure import Figure

from dgflow.report.style import (
    BLACK,
    BLUE,
    GREY,
    VERMILION,
    colour_and_marker,
    label,
    log_scale,
    panels,
)
from dgflow.studies.shared.results import ReportData
from dgflow.studies.simulation.results import SimulationResults

X_LABEL = "Number of source domains"
GAIN_NAMES = {
    "id_accuracy": "In-distribution\ngain over ERM (points)",
    "ood_accuracy": "New-domain\ngain over ERM (points)",
}


def simulation_best_c(results: ReportData[SimulationResults]) -> Figure:
    """Plot the C with the lowest risk on new domains, with a line for each size of domain."""
    figure, stacks = panels(len(results.units))
    for unit, (axes,) in zip(results.units, stacks, strict=True):
        fits = unit.paths()
        best_rows = fits.groupby(["domain_size", "domains", "seed"]).true_risk.idxmin()
        best_fits = fits.loc[best_rows]
        best_fits["size_name"] = [f"{size} examples per domain" for size in best_fits.domain_size]
        sns.lineplot(
            best_fits,
            x="domains",
            y="log2_c",
            errorbar="se",
            hue="size_name",
            style="size_name",
            palette="colorblind",
            markers=True,
            dashes=False,
            ax=axes,
        )
        log_scale(axes)
        label(axes, unit.title, x=X_LABEL, y="Best log₂ C")
    return figure


def simulation_gap(results: ReportData[SimulationResults]) -> Figure:
    """Plot the size of the true generalisation gap and its bound, at the C nearest to 1."""
    units_and_sizes = _units_and_domain_sizes(results)
    figure, stacks = panels(len(units_and_sizes))
    for (unit, size), (axes,) in zip(units_and_sizes, stacks, strict=True):
        log2_c = min(unit.settings.log2_c, key=abs)
        fits = unit.paths()
        fits = fits[(fits.log2_c == log2_c) & (fits.domain_size == size)]
        fits = fits.assign(gap=fits.gap.abs())
        bound_look = {"color": BLUE, "marker": "o", "label": "bound"}
        gap_look = {"color": VERMILION, "marker": "s", "label": "true gap"}
        sns.lineplot(fits, x="domains", y="bound", errorbar=None, ax=axes, **bound_look)
        sns.lineplot(fits, x="domains", y="gap", errorbar="se", ax=axes, **gap_look)
        axes.axhline(1, color=GREY, linestyle=":", label="largest possible gap")
        log_scale(axes, "x")
        log_scale(axes, "y")
        title = f"{unit.title}: {size} examples per domain, log₂ C = {log2_c}"
        label(axes, title, x=X_LABEL, y="Generalisation gap")
    return figure


def simulation_weighting(results: ReportData[SimulationResults]) -> Figure:
    """Plot each variance penalty's gain over ERM, in distribution and on new domains."""
    units_and_sizes = _units_and_domain_sizes(results)
    figure, stacks = panels(len(units_and_sizes), stacked=2)
    for (unit, size), stack in zip(units_and_sizes, stacks, strict=True):
        runs = unit.method_scores()
        runs = runs[runs.domain_size == size]
        penalised_methods = [method for method in unit.methods if method.algorithm != "ERM"]
        title = f"{unit.title}: {size} examples per domain on average"
        for axes, (accuracy, gain_name) in zip(stack, GAIN_NAMES.items(), strict=True):
            percent = 100 * runs.pivot(index=["domains", "seed"], columns="method", values=accuracy)
            gains = percent.sub(percent["ERM"], axis=0)
            axes.axhline(0, color=BLACK, linestyle="--", label="ERM")
            for method in penalised_methods:
                name = method.algorithm
                look = colour_and_marker(method.rank)
                sns.lineplot(gains, x="domains", y=name, errorbar="se", label=name, ax=axes, **look)
            log_scale(axes)
            label(axes, title if axes is stack[0] else "", x=X_LABEL, y=gain_name)
    return figure


def _units_and_domain_sizes(
    results: ReportData[SimulationResults],
) -> list[tuple[SimulationResults, int]]:
    return [(unit, size) for unit in results.units for size in unit.settings.domain_sizes]
