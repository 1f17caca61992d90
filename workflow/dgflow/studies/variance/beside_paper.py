"""The table that sets the study's results beside the variance paper's Table 1."""

from dataclasses import replace

import pandas as pd

from dgflow.report.table import Entry, Number, Table
from dgflow.studies.networks.results import rows_of_method
from dgflow.studies.shared.published import (
    covers_the_papers_domains,
    describe_changed_settings,
    describe_differences,
    in_columns,
    table_domains,
)
from dgflow.studies.shared.results import ReportData
from dgflow.studies.shared.summaries import BLANK, summarise_domains
from dgflow.studies.variance import published
from dgflow.studies.variance.results import VarianceResults
from dgflow.studies.variance.settings import VarianceSettings

PAPER_BACKBONE = "resnet50, fine-tuned"
BACKBONES_WITH_THE_PAPERS_WEIGHTS = ("resnet50", "resnet50_tv")
"""Both are ResNet-50 with torchvision's first ImageNet weights, from which DomainBed starts."""

PAPER_SET_UP = (
    "The paper fine-tunes all of ResNet-50 for 5,001 steps, with 20 trials of hyperparameters and "
    "3 seeds."
)
TRAINING_SETTINGS = ("tune", "anchor", "group_by", "id_accuracy", "test_fraction")
"""The defaults of these settings are the paper's, or dgflow's reading where it does not say."""


def variance_published(results: ReportData[VarianceResults]) -> Table:
    """Tabulate each method's in-distribution accuracy beside the paper's, and then ERM's."""
    paper_domains = published.DOMAINS[results.dataset]
    paper_results = published.results_on(results.dataset)
    domains = table_domains(results, paper_domains)
    selections = {unit: unit.selections(["training_domain"]) for unit in results.units}

    rows: list[list[Entry]] = []
    for method in [*paper_results, ("ERM", "proportional"), ("ERM", "balanced")]:
        for unit, unit_selections in selections.items():
            runs = rows_of_method(unit_selections, *method)
            if not runs.empty:
                rows.append([*method, "dgflow", unit.setting, *_entries(unit, runs, domains)])
        if result := paper_results.get(method):
            accuracies = map(Number, result.accuracies, result.errors)
            entries = in_columns(dict(zip(paper_domains, accuracies, strict=True)), domains)
            average = Number(result.average, result.average_error)
            rows.append([*method, "paper", PAPER_BACKBONE, *entries, average])

    return Table(
        title=f"In-distribution accuracy on {results.dataset_title}, beside the paper",
        caption=(
            "Accuracy (%) on validation examples of the source domains, when the column's domain "
            "is held out. It is the mean over seeds, ± its standard error if there are several. "
            f"The average is over all {len(paper_domains)} domains. Each heading names a method "
            "and its kind of batch. A dash marks what was not run. In the paper's Table 1, RVP is "
            "called Standard Deviation, V-REx is called Variance, and ERM has no row."
        ),
        columns=["Method", "Batches", "Source", "Backbone", *domains, "Average"],
        rows=rows,
        heading_columns=2,
        findings=[
            _describe_the_paper(results),
            *(_describe_differences(unit) for unit in results.units),
        ],
    )


def _entries(unit: VarianceResults, runs: pd.DataFrame, domains: list[str]) -> list[Number]:
    """Return one method's accuracy on each domain, and its average if that is like the paper's."""
    paper_domains = published.DOMAINS[unit.dataset]
    spread = unit.settings.spread
    entries = summarise_domains(runs, unit.id_column, unit, domains, spread).by_domain
    average = BLANK
    if covers_the_papers_domains(unit, paper_domains):
        average = summarise_domains(runs, unit.id_column, unit, paper_domains, spread).average
    return [replace(entry, ranked=False) for entry in [*entries, average]]


def _describe_the_paper(results: ReportData[VarianceResults]) -> str:
    backbones = {unit.backbone for unit in results.units}
    if "resnet50_tv" in backbones:
        return f"{PAPER_SET_UP} The backbone resnet50_tv is that same network."
    return PAPER_SET_UP


def _describe_differences(unit: VarianceResults) -> str:
    differences = []
    if unit.backbone not in BACKBONES_WITH_THE_PAPERS_WEIGHTS:
        differences.append("Its backbone is not the paper's.")
    if not unit.settings.finetune:
        differences.append("It trains a two-layer network on frozen features, without fine-tuning.")
    for name, entry in unit.settings.search.items():
        if isinstance(entry, float):
            differences.append(f"It fixes the hyperparameter {name} at {entry:g}.")
        else:
            differences.append(f"It searches other values of the hyperparameter {name}.")
    if any(run.mixed_precision for run in unit.runs):
        differences.append("It computes in half precision (bfloat16).")
    if changed_settings := describe_changed_settings(unit, VarianceSettings(), TRAINING_SETTINGS):
        differences.append(changed_settings)
    return describe_differences(unit, published.DOMAINS[unit.dataset], differences)
