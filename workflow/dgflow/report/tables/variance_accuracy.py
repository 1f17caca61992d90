"""The variance paper's Table 1, with held-out accuracy beside it."""

from itertools import product

from dgflow.report.neural_results import ordered_rows, selections
from dgflow.report.results import Results
from dgflow.report.risk_results import NOT_APPLICABLE, has_equal_domains
from dgflow.report.summaries import ORACLE_NOTE, RULE_NAMES, by_domain, held_out_domains, rules_of
from dgflow.report.table import Entry, Table

STUDIES = ("variance",)
PER_DATASET = True

SCORES = {"id_accuracy": "in-distribution", "ood_accuracy": "held-out"}


def build(results: Results) -> Table:
    domains = held_out_domains(results.cells)
    rows: list[list[Entry]] = []
    for cell in results.cells:
        runs = selections(cell)
        for rule, score, (method, batches) in product(rules_of(cell), SCORES, ordered_rows(cell)):
            chosen = runs[
                (runs.selection == rule) & (runs.algorithm == method) & (runs.batches == batches)
            ]
            scores = by_domain(chosen, score, cell, domains, cell.settings["spread"])
            rows.append(
                [
                    cell.setting,
                    f"{RULE_NAMES[rule]} selection",
                    SCORES[score],
                    method,
                    batches,
                    *scores,
                ]
            )
    notes = [
        f"The comparison of methods is not applicable with {cell.setting}: {NOT_APPLICABLE}."
        for cell in results.cells
        if has_equal_domains(cell)
    ]
    return Table(
        f"Variance penalties on {results.cells[0].dataset}",
        "Accuracy (%) by held-out domain: the mean over seeds, ± its standard error where there "
        "are several. In-distribution accuracy is scored on the split that training-domain "
        "validation selects by, so it is optimistic.",
        ["Backbone", "Selection", "Accuracy", "Method", "Batches", *domains, "Average", "Worst"],
        rows,
        heading_columns=3,
        notes=notes
        + ([ORACLE_NOTE] if any("oracle" in rules_of(c) for c in results.cells) else []),
    )
