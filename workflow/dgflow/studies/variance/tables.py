"""The listings and tables of the study `variance`."""

from itertools import product

import pandas as pd

from dgflow.report.table import Entry, Number, Table
from dgflow.studies.networks.results import rows_of_method
from dgflow.studies.shared.results import ReportData
from dgflow.studies.shared.summaries import ORACLE_NOTE, by_domain, published_row, rule_name
from dgflow.studies.variance import published
from dgflow.studies.variance.results import NOT_APPLICABLE, VarianceResults

DIAGNOSTIC_NAMES = {
    "within": "Within",
    "between": "Between",
    "gap": "Gap",
    "gap_bound": "Gap bound",
}
SIGNIFICANCE_LEVEL = 0.05
# An error in a label's own units, and still more its variance, can be of any size.
NUMBER_FORMS = {"classification": ".4f", "regression": ".4g"}


def variance_runs(results: ReportData[VarianceResults]) -> pd.DataFrame:
    """List the selected models with their scores."""
    runs = results.concat_frames(VarianceResults.selections).rename(columns={"algorithm": "method"})
    # In this file, `step` comes just before `flags`.
    steps = runs.pop("step")
    runs.insert(runs.columns.get_loc("flags"), "step", steps)
    return runs


def variance_risks(results: ReportData[VarianceResults]) -> pd.DataFrame:
    """List the selected models with the variance of their loss, their gap and its bound."""
    return results.concat_frames(VarianceResults.diagnostics).rename(
        columns={"algorithm": "method"}
    )


def variance_accuracy(results: ReportData[VarianceResults]) -> Table:
    """Return the variance paper's Table 1, with the held-out score added."""
    domains = results.held_out
    rows: list[list[Entry]] = []
    notes = []
    for unit in results.units:
        runs = unit.selections()
        score_names = {unit.id_column: "in-distribution", unit.ood_column: "held-out"}
        for rule, column, method in product(unit.rules, score_names, unit.methods):
            method_runs = rows_of_method(
                runs[runs.selection == rule], method.algorithm, method.batches
            )
            scores = by_domain(method_runs, column, unit, domains, unit.settings.spread)
            heading = [unit.setting, f"{rule_name(rule)} selection", score_names[column]]
            rows.append([*heading, method.algorithm, method.batches, *scores])
        if unit.has_equal_domains:
            notes.append(
                f"The comparison of methods is not applicable with {unit.setting}: "
                f"{NOT_APPLICABLE}."
            )
    if any("oracle" in unit.rules for unit in results.units):
        notes.append(ORACLE_NOTE)

    scale = results.scale
    label_columns = ["Backbone", "Selection", scale.metric.heading, "Method", "Batches"]
    return Table(
        title=f"Variance penalties on {results.dataset_title}",
        caption=(
            f"{scale.heading} by held-out domain: the mean over seeds, ± its standard error where "
            f"there are several. In-distribution {scale.metric.title} is scored on the split that "
            "training-domain validation selects by, so it is optimistic."
        ),
        columns=[*label_columns, *domains, "Average", "Worst"],
        rows=rows,
        heading_columns=3,
        notes=notes,
    )


def variance_published(results: ReportData[VarianceResults]) -> Table:
    """Return in-distribution accuracies beside the paper's, for the methods that it reports."""
    domains = results.held_out
    paper_results = {
        (algorithm, batches): accuracies
        for (dataset, algorithm, batches), accuracies in published.ACCURACIES.items()
        if dataset == results.dataset
    }
    rows: list[list[Entry]] = []
    for unit in results.units:
        runs = unit.selections(["training_domain"])
        for algorithm, batches in paper_results:
            method_runs = rows_of_method(runs, algorithm, batches)
            if method_runs.empty:
                continue
            *scores, _worst = by_domain(method_runs, "id_accuracy", unit, domains, spread=None)
            rows.append(["dgflow", unit.setting, algorithm, batches, *scores])
    for (algorithm, batches), (accuracies, average) in paper_results.items():
        scores = published_row(published.DOMAINS[results.dataset], accuracies, domains)
        rows.append(["paper", "resnet50, fine-tuned", algorithm, batches, *scores, Number(average)])

    return Table(
        title=f"Variance penalties on {results.dataset_title}, beside the paper",
        caption=(
            "In-distribution accuracy (%). The paper fine-tunes ResNet-50 for 5,001 steps, with 20 "
            "trials and 3 seeds; rows with another backbone or budget are not like for like."
        ),
        columns=["Source", "Backbone", "Method", "Batches", *domains, "Average"],
        rows=rows,
        heading_columns=2,
    )


def variance_split(results: ReportData[VarianceResults]) -> Table:
    """Return a table of how each method's loss varies within and between the source domains."""
    rows: list[list[Entry]] = []
    for unit in results.units:
        diagnostics = unit.diagnostics()
        if diagnostics.empty:
            continue
        first_rule_models = diagnostics[diagnostics.selection == unit.rules[0]]
        heading = [unit.title, f"{unit.loss_name} by {unit.settings.group_by}"]
        for method in unit.methods:
            models = rows_of_method(first_rule_models, method.algorithm, method.batches)
            summary = _summarise(models, NUMBER_FORMS[unit.task_name])
            rows.append([*heading, method.algorithm, method.batches, *summary])

    label_columns = ["Dataset", "Loss", "Method", "Batches"]
    return Table(
        title="Variance of the loss, and the gap that it bounds",
        caption=(
            "On the validation examples of the selected models, averaged over seeds and held-out "
            "domains. The gap is the risk on the test mixture of the source domains less that on "
            "the training mixture. The last column counts the models whose F-test rejects equal "
            "risks at 5%."
        ),
        columns=[*label_columns, *DIAGNOSTIC_NAMES.values(), "Median F", "Unequal risks"],
        rows=rows,
        heading_columns=2,
    )


def _summarise(models: pd.DataFrame, form: str) -> list[Entry]:
    """Return the models' mean diagnostics, their median F statistic, and the F-tests' outcome."""
    means = [Number(models[name].mean(), n=len(models), form=form) for name in DIAGNOSTIC_NAMES]
    rejections = (models.p_value < SIGNIFICANCE_LEVEL).sum()
    return [*means, Number(models.f_statistic.median()), f"{rejections} of {len(models)}"]
