"""The figures of the study `linear`."""

import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dgflow.report.style import BLUE, VERMILION, colour_and_marker, label, log_scale, panels
from dgflow.studies.linear.results import LinearResults
from dgflow.studies.shared.results import ReportData

CURVE_NAMES = {"seen": "seen domain", "novel": "new domain"}


def linear_curves(results: ReportData[LinearResults]) -> Figure:
    """Draw the complexity paper's Figure 1: the score against C, on seen and new domains."""
    figure, columns = panels(len(results.units))
    for unit, (axes,) in zip(results.units, columns, strict=True):
        _plot_curve(axes, unit, "seen", colour=BLUE, marker="o", linestyle="-")
        _plot_curve(axes, unit, "novel", colour=VERMILION, marker="s", linestyle="--")
        axes.locator_params(axis="x", integer=True)
        label(axes, unit.title, "log₂ C (lower regularises more)", unit.scale.heading)
    return figure


def _plot_curve(
    axes: Axes, unit: LinearResults, curve: str, colour: str, marker: str, linestyle: str
) -> None:
    """Plot one curve against log₂ C, and mark its best C with a vertical line in `linestyle`."""
    metric = unit.scale.metric
    seed_means = metric.display_factor * unit.curves().groupby(["seed", "log2_c"])[[curve]].mean()
    sns.lineplot(
        seed_means,
        x="log2_c",
        y=curve,
        errorbar="sd",
        ax=axes,
        color=colour,
        marker=marker,
        markersize=3.5,
        label=CURVE_NAMES[curve],
    )
    best_log2_c = (metric.sign * seed_means[curve]).groupby("log2_c").mean().idxmax()
    line_name = f"best C, {CURVE_NAMES[curve]}"
    axes.axvline(best_log2_c, color=colour, linestyle=linestyle, label=line_name)


def linear_domain_counts(results: ReportData[LinearResults]) -> Figure:
    """Plot the score and the best C against the number of source domains.

    Theorem 1 of the complexity paper predicts that more domains score better, at a larger C.
    """
    figure, columns = panels(len(results.units), stacked=2)
    all_totals = sorted({total for unit in results.units for total in unit.samples.examples})
    for unit, (upper, lower) in zip(results.units, columns, strict=True):
        means = unit.sample_means()
        means["score"] *= unit.scale.metric.display_factor
        domain_counts = unit.settings.domain_counts
        _plot_against_domains(upper, means, "score", domain_counts, all_totals)
        _plot_against_domains(lower, means, "best_log2_c", domain_counts, all_totals)
        label(upper, unit.title, "Number of source domains", f"Held-out {unit.scale.label}")
        label(lower, "", "Number of source domains", "Best log₂ C")
    return figure


def _plot_against_domains(
    axes: Axes, means: pd.DataFrame, column: str, domain_counts: list[int], all_totals: list[int]
) -> None:
    """Plot a line for each total of examples. Its position in `all_totals` decides its colour."""
    for total, total_means in means.groupby("examples"):
        look = colour_and_marker(all_totals.index(total), among=range(len(all_totals)))
        sns.lineplot(
            total_means,
            x="domains",
            y=column,
            errorbar="se",
            err_style="bars",
            ax=axes,
            label=f"{total:,} examples",
            **look,
        )
    log_scale(axes)
    axes.set_xticks(domain_counts)
    axes.minorticks_off()
