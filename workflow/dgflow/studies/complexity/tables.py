from itertools import product

import pandas as pd

from dgflow.report.table import Entry, Table
from dgflow.studies.complexity.results import ComplexityResults
from dgflow.studies.shared.results import ReportData
from dgflow.studies.shared.summaries import ORACLE_NOTE, by_domain, rule_name


def complexity_runs(results: ReportData[ComplexityResults]) -> pd.DataFrame:
    return results.joined(ComplexityResults.complexities)


def complexity_selected(results: ReportData[ComplexityResults]) -> pd.DataFrame:
    return results.joined(ComplexityResults.selections).drop(columns="batches")


def complexity_accuracy(results: ReportData[ComplexityResults]) -> Table:
    """Each algorithm by held-out domain, as DomainBed reports it."""
    domains = results.held_out
    rows: list[list[Entry]] = []
    for unit in results.units:
        runs = unit.selections()
        for rule, row in product(unit.rules, unit.methods):
            chosen = runs[(runs.selection == rule) & (runs.algorithm == row.algorithm)]
            scores = by_domain(chosen, "ood_accuracy", unit, domains, unit.settings.spread)
            rows.append([unit.setting, f"{rule_name(rule)} selection", row.algorithm, *scores])
    return Table(
        f"Algorithms on {results.dataset_title}",
        "Accuracy (%) of the selected model on the held-out domain: the mean over seeds, ± its "
        "standard error where there are several.",
        ["Backbone", "Selection", "Algorithm", *domains, "Average", "Worst"],
        rows,
        heading_columns=2,
        notes=[ORACLE_NOTE] if any("oracle" in unit.rules for unit in results.units) else [],
    )
