"""The listings and the table of the study `complexity`."""

import pandas as pd

from dgflow.report.table import Entry, Table
from dgflow.studies.complexity.results import ComplexityResults
from dgflow.studies.shared.results import ReportData
from dgflow.studies.shared.summaries import (
    ORACLE_NOTE,
    coverage_notes,
    rule_name,
    summarise_domains,
)


def complexity_runs(results: ReportData[ComplexityResults]) -> pd.DataFrame:
    """List the complexity and the held-out accuracy of each network."""
    return results.concat_frames(ComplexityResults.complexities)


def complexity_selected(results: ReportData[ComplexityResults]) -> pd.DataFrame:
    """List the checkpoint that each rule selects for each algorithm, held-out domain and seed."""
    return results.concat_frames(ComplexityResults.selections).drop(columns="batches")


def complexity_accuracy(results: ReportData[ComplexityResults]) -> Table:
    """Tabulate each algorithm's accuracy on each held-out domain, as DomainBed reports it."""
    domains = results.held_out
    rows: list[list[Entry]] = []
    for unit in results.units:
        selections = unit.selections()
        for rule in unit.rules:
            heading = f"{rule_name(rule)} selection"
            rule_runs = selections[selections.selection == rule]
            for method in unit.methods:
                runs = rule_runs[rule_runs.algorithm == method.algorithm]
                scores = summarise_domains(
                    runs, "ood_accuracy", unit, domains, unit.settings.spread
                )
                rows.append([unit.setting, heading, method.algorithm, *scores.entries])
    caveats = coverage_notes(results)
    if any("oracle" in unit.rules for unit in results.units):
        caveats.append(ORACLE_NOTE)
    return Table(
        title=f"Held-out accuracy of each algorithm on {results.dataset_title}",
        caption=(
            "The accuracy (%) of each algorithm's selected network when each domain is held out. "
            "It is the mean over seeds, ± its standard error if there are several. The last two "
            "columns are the average and the worst accuracy over the domains."
        ),
        columns=["Backbone", "Selection", "Algorithm", *domains, "Average", "Worst"],
        rows=rows,
        heading_columns=2,
        caveats=caveats,
    )
