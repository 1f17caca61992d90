"""The complexity paper's Tables 2 to 7."""

import numpy as np

from dgflow.report.linear_results import median_c, selections
from dgflow.report.results import Results
from dgflow.report.summaries import RULE_NAMES, by_domain, held_out_domains, rules_of
from dgflow.report.table import Entry, Number, Table

STUDIES = ("linear",)
PER_DATASET = True


def build(results: Results) -> Table:
    domains = held_out_domains(results.cells)
    rows: list[list[Entry]] = []
    for cell in results.cells:
        runs = selections(cell)
        for rule in rules_of(cell):
            chosen = runs[runs.selection == rule]
            *accuracies, average, worst = by_domain(chosen, "accuracy", cell, domains, spread=None)
            deviation = Number(float(np.std([entry.value for entry in accuracies if entry.n])))
            medians = median_c(chosen).reindex(domains)
            cs = [
                Number(c, n=entry.n, form=".4g")
                for c, entry in zip(medians, accuracies, strict=True)
            ]
            rows.append(
                [cell.setting, RULE_NAMES[rule], "accuracy", *accuracies, average, deviation, worst]
            )
            rows.append([cell.setting, RULE_NAMES[rule], "C", *cs, "", "", ""])
    return Table(
        f"Linear SVC on {results.cells[0].dataset}, by held-out domain",
        "Mean accuracy (%) and median C over seeds. "
        "S.d. is the population s.d. of accuracy over the domains.",
        ["Backbone", "Selection", "Score", *domains, "Average", "S.d.", "Worst"],
        rows,
        heading_columns=1,
    )
