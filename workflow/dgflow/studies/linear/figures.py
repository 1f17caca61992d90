from functools import partial

import seaborn as sns
from matplotlib.figure import Figure

from dgflow.report.style import BLUE, VERMILION, label, log_scale, look_of, panels
from dgflow.studies.linear.results import LinearResults
from dgflow.studies.shared.results import ReportData

CURVES = (("seen", BLUE, "o", "-"), ("novel", VERMILION, "s", "--"))


def linear_curves(results: ReportData[LinearResults]) -> Figure:
    """The complexity paper's Figure 1."""
    figure, columns = panels(len(results.units))
    for unit, (axes,) in zip(results.units, columns, strict=True):
        by_seed = 100 * unit.curves().groupby(["seed", "log2_c"])[["seen", "novel"]].mean()
        for name, colour, marker, dashes in CURVES:
            look = {"color": colour, "marker": marker, "markersize": 3.5, "label": f"{name} domain"}
            sns.lineplot(by_seed, x="log2_c", y=name, errorbar="sd", ax=axes, **look)
            best = by_seed[name].groupby("log2_c").mean().idxmax()
            axes.axvline(best, color=colour, linestyle=dashes, label=f"best C, {name}")
        axes.locator_params(axis="x", integer=True)
        label(axes, unit.title, "log₂ C", "Accuracy (%)")
    return figure


def linear_domain_counts(results: ReportData[LinearResults]) -> Figure:
    """What the complexity paper's Theorem 1 predicts."""
    figure, columns = panels(len(results.units), stacked=2)
    totals = sorted({total for unit in results.units for total in unit.samples.examples})
    for unit, (upper, lower) in zip(results.units, columns, strict=True):
        means = unit.sample_means().eval("accuracy = 100 * accuracy")
        for axes, score in ((upper, "accuracy"), (lower, "best_log2_c")):
            line = partial(sns.lineplot, x="domains", y=score, errorbar="se", err_style="bars")
            for total, own in means.groupby("examples"):
                look = look_of(totals.index(total), among=range(len(totals)))
                line(own, ax=axes, label=f"{total:,} examples", **look)
            log_scale(axes)
            axes.set_xticks(unit.settings.domain_counts)
            axes.minorticks_off()
        label(upper, unit.title, "Source domains", "Held-out accuracy (%)")
        label(lower, "", "Source domains", "Best log₂ C")
    return figure
