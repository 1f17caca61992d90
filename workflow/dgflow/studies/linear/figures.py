from functools import partial

import seaborn as sns
from matplotlib.figure import Figure

from dgflow.report.style import BLUE, VERMILION, label, log_scale, look_of, panels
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


@Exhibit(
    "figure",
    needs="domain counts",
    title="More domains, at the same total of examples",
    caption="Each line is one total of training examples, which the source domains share evenly. "
    "Above, held-out accuracy at the C that is best on average; below, the C that is best on each "
    "held-out domain. Points are means over held-out domains and seeds, and bars are standard "
    "errors over seeds.",
)
def linear_domain_counts(results: Results[LinearFindings]) -> Figure:
    """What the complexity paper's Theorem 1 predicts."""
    figure, columns = panels(len(results.cells), stacked=2)
    totals = sorted({total for cell in results.cells for total in cell.samples.examples})
    for cell, (upper, lower) in zip(results.cells, columns, strict=True):
        means = cell.sample_means().eval("accuracy = 100 * accuracy")
        for axes, score in ((upper, "accuracy"), (lower, "best_log2_c")):
            line = partial(sns.lineplot, x="domains", y=score, errorbar="se", err_style="bars")
            for total, own in means.groupby("examples"):
                look = look_of(totals.index(total), among=range(len(totals)))
                line(own, ax=axes, label=f"{total:,} examples", **look)
            log_scale(axes)
            axes.set_xticks(cell.settings.domain_counts)
            axes.minorticks_off()
        label(upper, cell.title, "Source domains", "Held-out accuracy (%)")
        label(lower, "", "Source domains", "Best log₂ C")
    return figure
