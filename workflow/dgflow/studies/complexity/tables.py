from itertools import product

import pandas as pd

from dgflow.report.table import Entry, Table
from dgflow.studies.complexity.results import ComplexityFindings
from dgflow.studies.shared.findings import Results
from dgflow.studies.shared.jobs import Exhibit
from dgflow.studies.shared.summaries import ORACLE_NOTE, by_domain, rule_name


@Exhibit("listing")
def complexity_runs(results: Results[ComplexityFindings]) -> pd.DataFrame:
    return results.joined(ComplexityFindings.complexities)


@Exhibit("listing")
def complexity_selected(results: Results[ComplexityFindings]) -> pd.DataFrame:
    return results.joined(ComplexityFindings.selections).drop(columns="batches")


@Exhibit("table", per_dataset=True)
def complexity_accuracy(results: Results[ComplexityFindings]) -> Table:
    """Each algorithm by held-out domain, as DomainBed reports it."""
    domains = results.held_out
    rows: list[list[Entry]] = []
    for cell in results.cells:
        runs = cell.selections()
        for rule, row in product(cell.rules, cell.rows):
            chosen = runs[(runs.selection == rule) & (runs.algorithm == row.algorithm)]
            scores = by_domain(chosen, "ood_accuracy", cell, domains, cell.settings.spread)
            rows.append([cell.setting, f"{rule_name(rule)} selection", row.algorithm, *scores])
    return Table(
        f"Algorithms on {results.dataset_title}",
        "Accuracy (%) of the selected model on the held-out domain: the mean over seeds, ± its "
        "standard error where there are several.",
        ["Backbone", "Selection", "Algorithm", *domains, "Average", "Worst"],
        rows,
        heading_columns=2,
        notes=[ORACLE_NOTE] if any("oracle" in cell.rules for cell in results.cells) else [],
    )
