"""The tables that set the study's results beside the complexity paper's Tables 1 to 7."""

from dataclasses import replace

import pandas as pd

from dgflow.core.names import join_labels, join_names
from dgflow.report.table import Entry, Number, Table
from dgflow.studies.linear import published
from dgflow.studies.linear.results import LinearResults
from dgflow.studies.linear.settings import LinearSettings
from dgflow.studies.linear.tables import median_log2_c, score_and_log_c
from dgflow.studies.shared.published import (
    covers_the_papers_domains,
    describe_changed_settings,
    describe_differences,
    in_columns,
    table_domains,
)
from dgflow.studies.shared.results import ReportData
from dgflow.studies.shared.summaries import BLANK, rule_name, summarise_domains

SAMPLE_LABEL = "5,000 digits"
FULL_SIZE_LABEL = "70,000 digits"

MODEL_SETTINGS = ("loss", "multiclass", "intercept_scaling", "normalise", "folds", "test_fraction")
"""The defaults of these settings are the paper's, or dgflow's reading where it does not say."""


def linear_published(results: ReportData[LinearResults]) -> Table:
    """Tabulate dgflow's accuracies and mean ln C beside the paper's, for one dataset."""
    dataset = _paper_dataset(results)
    domains = table_domains(results, dataset.domains)
    rows: list[list[Entry]] = []
    for rule in published.RULES:
        for unit, runs in _runs_of_rule(results, rule):
            scores = summarise_domains(runs, "score", unit, domains, spread=None).by_domain
            entries = [*scores, *_summaries(unit, runs, dataset)]
            unranked = [replace(entry, ranked=False) for entry in entries]
            rows.append([*_dgflow_labels(unit, rule), *unranked])
        for backbone, result in published.results_on(results.dataset, rule).items():
            accuracies = dict(zip(dataset.domains, map(Number, result.accuracies), strict=True))
            rows.append(
                [
                    *_paper_labels(results, backbone, rule),
                    *in_columns(accuracies, domains),
                    Number(result.average),
                    Number(result.deviation),
                    Number(result.mean_ln_c, result.ln_c_deviation, form=".2f"),
                ]
            )
    return Table(
        title=f"Accuracy on {results.dataset_title}, beside the paper's {dataset.title}",
        caption=(
            "Accuracy (%) of a linear SVC when each domain is held out. The last three columns "
            f"summarise all {len(dataset.domains)} domains: the average accuracy, its standard "
            "deviation, and the natural logarithm of the selected C (mean ± standard deviation). "
            f"The paper's values are from its Tables 1 and {dataset.table}."
        ),
        columns=["Selection", "Source", "Backbone", *domains, "Average", "S.d.", "ln C"],
        rows=rows,
        heading_columns=1,
        findings=[_describe_differences(unit, dataset) for unit in results.units],
    )


def linear_published_c(results: ReportData[LinearResults]) -> Table:
    """Tabulate the C that dgflow selects for each held-out domain beside the paper's."""
    dataset = _paper_dataset(results)
    domains = table_domains(results, dataset.domains)
    rows: list[list[Entry]] = []
    for rule in published.RULES:
        for unit, runs in _runs_of_rule(results, rule):
            rows.append([*_dgflow_labels(unit, rule), *median_log2_c(runs, domains)])
        for backbone, result in published.results_on(results.dataset, rule).items():
            entries = [Number(log2_c, form=".0f") for log2_c in result.log2_c]
            by_domain = dict(zip(dataset.domains, entries, strict=True))
            rows.append([*_paper_labels(results, backbone, rule), *in_columns(by_domain, domains)])
    return Table(
        title=f"The selected C on {results.dataset_title}, beside the paper's {dataset.title}",
        caption=(
            "The log₂ C that each rule selects when each domain is held out. Lower means stronger "
            "regularisation. dgflow's value is the median over seeds, and the paper's is from its "
            f"Table {dataset.table}. The best C depends on the features and the number of "
            "examples, so compare the two rules within one source."
        ),
        columns=["Selection", "Source", "Backbone", *domains],
        rows=rows,
        heading_columns=1,
    )


def _paper_dataset(results: ReportData[LinearResults]) -> published.PublishedDataset:
    return published.DATASETS[published.name_in_paper(results.dataset)]


def _runs_of_rule(
    results: ReportData[LinearResults], rule: str
) -> list[tuple[LinearResults, pd.DataFrame]]:
    """Return each unit that ran a selection rule, with that rule's selections."""
    units_and_runs = []
    for unit in results.units:
        if rule in unit.settings.selection:
            selections = unit.selections()
            units_and_runs.append((unit, selections[selections.selection == rule]))
    return units_and_runs


def _summaries(
    unit: LinearResults, runs: pd.DataFrame, dataset: published.PublishedDataset
) -> list[Number]:
    """Return the average, its s.d. and ln C, or blanks unless they are over the paper's domains."""
    has_every_domain = runs.held_out.nunique() == len(dataset.domains)
    if not (has_every_domain and covers_the_papers_domains(unit, dataset.domains)):
        return [BLANK, BLANK, BLANK]
    scores = summarise_domains(runs, "score", unit, dataset.domains, spread=None)
    _, ln_c = score_and_log_c(runs, unit.scale)
    return [scores.average, scores.deviation, ln_c]


def _dgflow_labels(unit: LinearResults, rule: str) -> list[str]:
    size = SAMPLE_LABEL if unit.dataset in published.SAMPLE_OF else ""
    return [rule_name(rule), "dgflow", join_labels(unit.setting, size)]


def _paper_labels(results: ReportData[LinearResults], backbone: str, rule: str) -> list[str]:
    size = FULL_SIZE_LABEL if results.dataset in published.SAMPLE_OF else ""
    return [rule_name(rule), "paper", join_labels(backbone, size)]


def _describe_differences(unit: LinearResults, dataset: published.PublishedDataset) -> str:
    differences = []
    paper_backbones = list(published.results_on(unit.dataset, "domain_wise"))
    if unit.backbone not in paper_backbones:
        names = join_names([unit.display_name(name) for name in paper_backbones])
        differences.append(f"Its backbone is not one of the paper's ({names}).")
    if changed_settings := describe_changed_settings(unit, LinearSettings(), MODEL_SETTINGS):
        differences.append(changed_settings)
    return describe_differences(unit, dataset.domains, differences)
