from itertools import product

import pandas as pd

from dgflow.report.table import Entry, Number, Table
from dgflow.studies.networks.results import of_method
from dgflow.studies.shared.results import ReportData
from dgflow.studies.shared.summaries import ORACLE_NOTE, by_domain, published_row, rule_name
from dgflow.studies.variance import published
from dgflow.studies.variance.results import NOT_APPLICABLE, VarianceResults

SCORES = {"id_accuracy": "in-distribution", "ood_accuracy": "held-out"}
RISKS = {"within": "Within", "between": "Between", "gap": "Gap", "gap_bound": "Gap bound"}
SIGNIFICANCE = 0.05


def variance_runs(results: ReportData[VarianceResults]) -> pd.DataFrame:
    runs = results.joined(VarianceResults.selections).rename(columns={"algorithm": "method"})
    runs.insert(runs.columns.get_loc("flags") - 1, "step", runs.pop("step"))
    return runs


def variance_risks(results: ReportData[VarianceResults]) -> pd.DataFrame:
    return results.joined(VarianceResults.diagnostics).rename(columns={"algorithm": "method"})


def variance_accuracy(results: ReportData[VarianceResults]) -> Table:
    """The variance paper's Table 1, with held-out accuracy beside it."""
    domains, notes = results.held_out, []
    rows: list[list[Entry]] = []
    for unit in results.units:
        runs = unit.selections()
        for rule, score, row in product(unit.rules, SCORES, unit.methods):
            chosen = of_method(runs[runs.selection == rule], row.algorithm, row.batches)
            scores = by_domain(chosen, score, unit, domains, unit.settings.spread)
            heading = unit.setting, f"{rule_name(rule)} selection", SCORES[score]
            rows.append([*heading, row.algorithm, row.batches, *scores])
        if unit.has_equal_domains:
            fault = f"not applicable with {unit.setting}: {NOT_APPLICABLE}"
            notes.append(f"The comparison of methods is {fault}.")
    return Table(
        f"Variance penalties on {results.dataset_title}",
        "Accuracy (%) by held-out domain: the mean over seeds, ± its standard error where there "
        "are several. In-distribution accuracy is scored on the split that training-domain "
        "validation selects by, so it is optimistic.",
        ["Backbone", "Selection", "Accuracy", "Method", "Batches", *domains, "Average", "Worst"],
        rows,
        heading_columns=3,
        notes=notes + [ORACLE_NOTE] * any("oracle" in unit.rules for unit in results.units),
    )


def variance_published(results: ReportData[VarianceResults]) -> Table:
    dataset, domains = results.dataset, results.held_out
    theirs = {key[1:]: row for key, row in published.ACCURACIES.items() if key[0] == dataset}
    rows: list[list[Entry]] = []
    for unit in results.units:
        runs = unit.selections(["training_domain"])
        for method in theirs:
            if len(chosen := of_method(runs, *method)):
                scores = by_domain(chosen, "id_accuracy", unit, domains, spread=None)[:-1]
                rows.append(["dgflow", unit.setting, *method, *scores])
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


def variance_split(results: ReportData[VarianceResults]) -> Table:
    """How each method's loss varies within and between the source domains."""
    rows: list[list[Entry]] = []
    for unit in results.units:
        models, heading = unit.diagnostics(), f"{unit.loss_name} by {unit.settings.group_by}"
        for row in unit.methods if len(models) else ():
            own = of_method(models[models.selection == unit.rules[0]], row.algorithm, row.batches)
            means = [Number(own[name].mean(), n=len(own), form=".4f") for name in RISKS]
            rejected = f"{(own.p_value < SIGNIFICANCE).sum()} of {len(own)}"
            names = unit.title, heading, row.algorithm, row.batches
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
