"""The listings and tables of the study `variance`."""

from itertools import product

import pandas as pd

from dgflow.report.table import Entry, Number, Table
from dgflow.studies.networks.results import rows_of_method
from dgflow.studies.shared.results import ReportData
from dgflow.studies.shared.summaries import (
    ORACLE_NOTE,
    coverage_notes,
    rule_name,
    summarise_domains,
)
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
    caveats = coverage_notes(results)
    for unit in results.units:
        runs = unit.selections()
        score_names = {unit.id_column: "in-distribution", unit.ood_column: "held-out"}
        for rule, column, method in product(unit.rules, score_names, unit.methods):
            method_runs = rows_of_method(
                runs[runs.selection == rule], method.algorithm, method.batches
            )
            scores = summarise_domains(method_runs, column, unit, domains, unit.settings.spread)
            heading = [unit.setting, f"{rule_name(rule)} selection", score_names[column]]
            rows.append([*heading, method.algorithm, method.batches, *scores.entries])
        if unit.has_equal_domains:
            caveats.append(f"With {unit.setting}, {NOT_APPLICABLE}.")
    if any("oracle" in unit.rules for unit in results.units):
        caveats.append(ORACLE_NOTE)

    scale = results.scale
    label_columns = ["Backbone", "Selection", scale.metric.heading, "Method", "Batches"]
    return Table(
        title=f"Variance penalties on {results.dataset_title}",
        caption=(
            f"{scale.heading} by held-out domain, as the mean over seeds, ± its standard error if "
            "there are several. The in-distribution rows are scored on validation examples of the "
            "source domains. Training-domain selection picks each model on those same examples, so "
            "these scores are optimistic. The held-out rows are scored on the column's domain."
        ),
        columns=[*label_columns, *domains, "Average", "Worst"],
        rows=rows,
        heading_columns=3,
        caveats=caveats,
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
        title="How the loss varies within and between the source domains",
        caption=(
            "Within and Between are the two parts of the variance of the loss on validation "
            "examples. The penalties act on the second. Gap is how much the risk (mean loss) rises "
            "when the domains are reweighted, from their shares in training to their shares at "
            "test time, which by default are equal. Gap bound is the most that it can rise, given "
            "the variance between domains. An F-test asks whether the domains' risks differ, and "
            "the last column counts the models for which they do, at the 5% level. The first four "
            "values are averaged over seeds and held-out domains."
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
