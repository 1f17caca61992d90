"""How each method's loss varies within and between the source domains."""

from dgflow.report.neural_results import ordered_rows
from dgflow.report.results import Results
from dgflow.report.risk_results import diagnostics, loss_name
from dgflow.report.summaries import rules_of
from dgflow.report.table import Entry, Number, Table

STUDIES = ("variance",)

SIGNIFICANCE = 0.05


def build(results: Results) -> Table:
    rows: list[list[Entry]] = []
    for cell in results.cells:
        models = diagnostics(cell)
        for method, batches in ordered_rows(cell) if len(models) else ():
            own = models[
                (models.selection == rules_of(cell)[0])
                & (models.method == method)
                & (models.batches == batches)
            ]
            means = [
                Number(own[name].mean(), n=len(own), form=".4f")
                for name in ("within", "between", "gap", "gap_bound")
            ]
            rejected = f"{(own.p_value < SIGNIFICANCE).sum()} of {len(own)}"
            heading = f"{loss_name(cell)} by {cell.settings['group_by']}"
            rows.append(
                [
                    cell.title,
                    heading,
                    method,
                    batches,
                    *means,
                    Number(own.f_statistic.median()),
                    rejected,
                ]
            )
    return Table(
        "Variance of the loss, and the gap that it bounds",
        "On the validation examples of the selected models, averaged over seeds and held-out "
        "domains. The gap is the risk on the test mixture of the source domains less that on the "
        "training mixture. The last column counts the models whose F-test rejects equal risks "
        "at 5%.",
        [
            "Dataset",
            "Loss",
            "Method",
            "Batches",
            "Within",
            "Between",
            "Gap",
            "Gap bound",
            "Median F",
            "Unequal risks",
        ],
        rows,
        heading_columns=2,
    )
