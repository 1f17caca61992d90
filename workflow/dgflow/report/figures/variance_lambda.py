"""Accuracy against the weight of the variance penalty."""

from matplotlib.figure import Figure

from dgflow.report.neural_results import ordered_rows, trials
from dgflow.report.results import Results
from dgflow.report.style import label, log_scale, look_of, panels

STUDIES = ("variance",)
TITLE = "Accuracy against λ"
CAPTION = (
    "Each point is one trial of one seed at its best checkpoint, averaged over held-out domains. "
    "Trials also differ in learning rate, batch size, weight decay and dropout. The line is ERM "
    "at the default settings."
)

SCORES = {"id_accuracy": "In-distribution accuracy (%)", "ood_accuracy": "Held-out accuracy (%)"}


def draw(results: Results) -> Figure:
    figure, columns = panels(len(results.cells), stacked=2)
    for cell, column in zip(results.cells, columns, strict=True):
        every = trials(cell)
        every = every[every.held_out.isin(cell.held_out)].assign(
            weight=every.get("lambda", float("nan"))
        )
        for axes, (score, name) in zip(column, SCORES.items(), strict=True):
            erm = every[(every.algorithm == "ERM") & (every.trial == 0)][score]
            if len(erm):
                axes.axhline(
                    100 * erm.mean(),
                    color=look_of("ERM", results)["color"],
                    linestyle="--",
                    label="ERM",
                )
            for method, batches in ordered_rows(cell):
                own = every[
                    (every.algorithm == method) & (every.batches == batches) & (every.weight > 0)
                ]
                means, look = (
                    own.groupby(["seed", "trial"])[["weight", score]].mean(),
                    look_of(method, results),
                )
                if len(means):
                    face = look["color"] if batches == "proportional" else "none"
                    axes.plot(
                        means.weight,
                        100 * means[score],
                        linestyle="",
                        markerfacecolor=face,
                        label=f"{method}, {batches}",
                        **look,
                    )
            log_scale(axes)
            label(axes, cell.title if axes is column[0] else "", "λ", name)
    return figure
