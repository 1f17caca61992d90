"""The complexity paper's Table 1."""

from dgflow.report.linear_results import accuracy_and_log_c, selections
from dgflow.report.results import Results
from dgflow.report.summaries import ORACLE_NOTE, RULE_NAMES, rules_of
from dgflow.report.table import Entry, Table

STUDIES = ("linear",)


def build(results: Results) -> Table:
    rules = [rule for rule in RULE_NAMES if any(rule in rules_of(cell) for cell in results.cells)]
    rows = []
    for cell in results.cells:
        runs = selections(cell)
        row: list[Entry] = [cell.dataset, cell.setting]
        for rule in rules:
            row += accuracy_and_log_c(runs[runs.selection == rule])
        rows.append(row)
    scores = [
        f"{RULE_NAMES[rule].capitalize()} {score}" for rule in rules for score in ("acc.", "ln C")
    ]
    return Table(
        "Choosing C for a linear SVC",
        "Accuracy (%) on the held-out domain, averaged over domains. ln C is the mean over domains "
        "of the log of the median choice over seeds, ± its sample s.d.",
        ["Dataset", "Backbone", *scores],
        rows,
        notes=[ORACLE_NOTE] if "oracle" in rules else [],
    )
