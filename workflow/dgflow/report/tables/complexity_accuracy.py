"""Each algorithm's accuracy by held-out domain, as DomainBed reports it."""

from dgflow.report.neural_results import ordered_rows, selections
from dgflow.report.results import Results
from dgflow.report.summaries import ORACLE_NOTE, RULE_NAMES, by_domain, held_out_domains, rules_of
from dgflow.report.table import Entry, Table

STUDIES = ("complexity",)
PER_DATASET = True


def build(results: Results) -> Table:
    domains = held_out_domains(results.cells)
    rows: list[list[Entry]] = []
    for cell in results.cells:
        runs = selections(cell)
        for rule in rules_of(cell):
            for algorithm, _ in ordered_rows(cell):
                chosen = runs[(runs.selection == rule) & (runs.algorithm == algorithm)]
                scores = by_domain(chosen, "ood_accuracy", cell, domains, cell.settings["spread"])
                rows.append([cell.setting, f"{RULE_NAMES[rule]} selection", algorithm, *scores])
    return Table(
        f"Algorithms on {results.cells[0].dataset}",
        "Accuracy (%) of the selected model on the held-out domain: the mean over seeds, ± its "
        "standard error where there are several.",
        ["Backbone", "Selection", "Algorithm", *domains, "Average", "Worst"],
        rows,
        heading_columns=2,
        notes=[ORACLE_NOTE] if any("oracle" in rules_of(cell) for cell in results.cells) else [],
    )
