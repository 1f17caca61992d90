"""Our linear results beside the complexity paper's."""

from dgflow.report.linear_results import accuracy_and_log_c, selections
from dgflow.report.published import LINEAR, in_order
from dgflow.report.results import Results
from dgflow.report.summaries import RULE_NAMES, by_domain, held_out_domains
from dgflow.report.table import Entry, Number, Table

STUDIES = ("linear",)
PER_DATASET = True
NEEDS = "published results"


def build(results: Results) -> Table:
    dataset, domains = results.cells[0].dataset, held_out_domains(results.cells)
    rows: list[list[Entry]] = []
    for rule in ("domain_wise", "instance_wise"):
        for cell in results.cells:
            chosen = selections(cell).query("selection == @rule")
            if len(chosen):
                scores = by_domain(chosen, "accuracy", cell, domains, spread=None)[:-1]
                log_c = Number(accuracy_and_log_c(chosen)[1].value, form=".2f")
                rows.append([RULE_NAMES[rule], "dgflow", cell.setting, *scores, log_c])
        for (name, backbone, selection), (accuracies, average, mean_log_c) in LINEAR.items():
            if (name, selection) == (dataset, rule):
                scores = [*map(Number, in_order(dataset, accuracies, domains)), Number(average)]
                rows.append(
                    [RULE_NAMES[rule], "paper", backbone, *scores, Number(mean_log_c, form=".2f")]
                )
    theirs = {backbone for name, backbone, _ in LINEAR if name == dataset}
    others = sorted({cell.backbone for cell in results.cells} - theirs)
    return Table(
        f"Linear SVC on {dataset}, beside the paper",
        "Accuracy (%) on the held-out domain. The paper's average is over all domains.",
        ["Selection", "Source", "Backbone", *domains, "Average", "ln C"],
        rows,
        heading_columns=1,
        notes=[f"The paper did not use {', '.join(others)}, so those rows are not like for like."]
        if others
        else [],
    )
