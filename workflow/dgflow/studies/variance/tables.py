from itertools import product

import pandas as pd

from dgflow.report.table import Entry, Number, Table
from dgflow.studies.networks.results import of_method
from dgflow.studies.shared.findings import Results
from dgflow.studies.shared.jobs import Exhibit
from dgflow.studies.shared.summaries import ORACLE_NOTE, by_domain, published_row, rule_name
from dgflow.studies.variance import published
from dgflow.studies.variance.results import NOT_APPLICABLE, VarianceFindings

SCORES = {"id_accuracy": "in-distribution", "ood_accuracy": "held-out"}
RISKS = {"within": "Within", "between": "Between", "gap": "Gap", "gap_bound": "Gap bound"}
SIGNIFICANCE = 0.05


@Exhibit("listing")
def variance_runs(results: Results[VarianceFindings]) -> pd.DataFrame:
    runs = results.joined(VarianceFindings.selections).rename(columns={"algorithm": "method"})
    runs.insert(runs.columns.get_loc("flags") - 1, "step", runs.pop("step"))
    return runs


@Exhibit("listing")
def variance_risks(results: Results[VarianceFindings]) -> pd.DataFrame:
    return results.joined(VarianceFindings.diagnostics).rename(columns={"algorithm": "method"})


@Exhibit("table", per_dataset=True)
def variance_accuracy(results: Results[VarianceFindings]) -> Table:
    """The variance paper's Table 1, with held-out accuracy beside it."""
    domains, notes = results.held_out, []
    rows: list[list[Entry]] = []
    for cell in results.cells:
        runs = cell.selections()
        for rule, score, row in product(cell.rules, SCORES, cell.rows):
            chosen = of_method(runs[runs.selection == rule], row.algorithm, row.batches)
            scores = by_domain(chosen, score, cell, domains, cell.settings.spread)
            heading = cell.setting, f"{rule_name(rule)} selection", SCORES[score]
            rows.append([*heading, row.algorithm, row.batches, *scores])
        if cell.has_equal_domains:
            fault = f"not applicable with {cell.setting}: {NOT_APPLICABLE}"
            notes.append(f"The comparison of methods is {fault}.")
    return Table(
        f"Variance penalties on {results.dataset_title}",
        "Accuracy (%) by held-out domain: the mean over seeds, ± its standard error where there "
        "are several. In-distribution accuracy is scored on the split that training-domain "
        "validation selects by, so it is optimistic.",
        ["Backbone", "Selection", "Accuracy", "Method", "Batches", *domains, "Average", "Worst"],
        rows,
        heading_columns=3,
        notes=notes + [ORACLE_NOTE] * any("oracle" in cell.rules for cell in results.cells),
    )


@Exhibit("table", per_dataset=True, needs="published results")
def variance_published(results: Results[VarianceFindings]) -> Table:
    dataset, domains = results.dataset, results.held_out
    theirs = {key[1:]: row for key, row in published.ACCURACIES.items() if key[0] == dataset}
    rows: list[list[Entry]] = []
    for cell in results.cells:
        runs = cell.selections(["training_domain"])
        for method in theirs:
            if len(chosen := of_method(runs, *method)):
                scores = by_domain(chosen, "id_accuracy", cell, domains, spread=None)[:-1]
                rows.append(["dgflow", cell.setting, *method, *scores])
    for method, (accuracies, average) in theirs.items():
        scores = published_row(published.DOMAINS[dataset], accuracies, domains)
        rows.append(["paper", "resnet50, fine-tuned", *method, *scores, Number(average)])
    return Table(
        f"Variance penalties on {results.dataset_title}, beside the paper",
        "In-distribution accuracy (%). The paper fine-tunes ResNet-50 for 5,001 steps, with 20 "
        "trials and 3 seeds; rows with another backbone or budget are not like for like.",
        ["Source", "Backbone", "Method", "Batches", *domains, "Average"],
        rows,
        heading_columns=2,
    )


@Exhibit("table")
def variance_split(results: Results[VarianceFindings]) -> Table:
    """How each method's loss varies within and between the source domains."""
    rows: list[list[Entry]] = []
    for cell in results.cells:
        models, heading = cell.diagnostics(), f"{cell.loss_name} by {cell.settings.group_by}"
        for row in cell.rows if len(models) else ():
            own = of_method(models[models.selection == cell.rules[0]], row.algorithm, row.batches)
            means = [Number(own[name].mean(), n=len(own), form=".4f") for name in RISKS]
            rejected = f"{(own.p_value < SIGNIFICANCE).sum()} of {len(own)}"
            names = cell.title, heading, row.algorithm, row.batches
            rows.append([*names, *means, Number(own.f_statistic.median()), rejected])
    return Table(
        "Variance of the loss, and the gap that it bounds",
        "On the validation examples of the selected models, averaged over seeds and held-out "
        "domains. The gap is the risk on the test mixture of the source domains less that on the "
        "training mixture. The last column counts the models whose F-test rejects equal risks "
        "at 5%.",
        ["Dataset", "Loss", "Method", "Batches", *RISKS.values(), "Median F", "Unequal risks"],
        rows,
        heading_columns=2,
    )
