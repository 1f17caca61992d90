"""Puts the study `linear` and its results into words, for the report and the terminal."""

import math

from dgflow.core.names import join_names
from dgflow.studies.linear import published
from dgflow.studies.linear.results import LinearResults
from dgflow.studies.linear.study import STUDY
from dgflow.studies.shared.papers import COMPLEXITY_PAPER, Narrative
from dgflow.studies.shared.published import mean_on_held_out
from dgflow.studies.shared.results import ReportData
from dgflow.studies.shared.summaries import describe_finding, mean_over_domains, rule_name

INTRODUCTION = (
    "This study follows Sections 4.1 and 4.3 of the complexity paper. It fits a linear support "
    "vector classifier (SVC) at each value of C in a grid. It then asks which C is best on a new "
    "domain, and how well cross-validation on the source domains finds that C."
)
NOTHING_PUBLISHED = (
    "The paper's results are for six image benchmarks, such as RotatedMNIST and PACS. This study "
    "ran on none of dgflow's built-in copies of them, so no published values are shown."
)
REGRESSION_NOTE = (
    "For a numeric label, ridge regression takes the place of the SVC. The paper has no such "
    "experiment."
)

SUMMARY_TERMS = {
    "log₂ C": "The scale on which C is shown. One step down halves C, and so regularises more.",
}
TERMS = {
    "domain-wise": "Selects C by cross-validation in which each fold is one source domain.",
    "instance-wise": "Selects C by cross-validation on random folds, which mix the domains.",
    "oracle": "Selects the C that is best on the held-out domain. No real rule can do better.",
}


def narrate(results: ReportData[LinearResults]) -> Narrative:
    """Introduce the study, and say how each unit's selection rules scored."""
    introduction = [INTRODUCTION]
    datasets = {published.name_in_paper(unit.dataset) for unit in results.units}
    if datasets.isdisjoint(published.DATASETS):
        introduction.append(NOTHING_PUBLISHED)
    if any(unit.task_name == "regression" for unit in results.units):
        introduction.append(REGRESSION_NOTE)
    findings = [describe_finding(unit, _describe_scores(unit)) for unit in results.units]
    return Narrative(STUDY.title, [COMPLEXITY_PAPER], introduction, SUMMARY_TERMS, TERMS, findings)


def _describe_scores(unit: LinearResults) -> list[str]:
    means = mean_over_domains(unit.selections(), "selection", "score", unit)
    if means.empty:
        return []
    rules = [rule for rule in published.RULES if rule in means] or ["oracle"]
    metric = unit.scale.metric
    scores = [
        f"{metric.format_value(means[rule])} with {rule_name(rule)} selection" for rule in rules
    ]
    sentences = [f"The held-out {metric.title} was {join_names(scores)}."]
    return sentences + _describe_published_scores(unit, rules)


def _describe_published_scores(unit: LinearResults, rules: list[str]) -> list[str]:
    """Give the paper's accuracies for the same rules, averaged over the same held-out domains."""
    paper_results = [published.results_on(unit.dataset, rule) for rule in rules]
    if unit.task_name != "classification" or not all(paper_results):
        return []
    dataset = published.DATASETS[published.name_in_paper(unit.dataset)]
    backbones = list(paper_results[0])
    backbone = unit.backbone if unit.backbone in backbones else backbones[0]

    scores = []
    for rule_results in paper_results:
        result = rule_results[backbone]
        mean = mean_on_held_out(unit, dataset.domains, result.accuracies, result.average)
        if math.isnan(mean):
            return []
        scores.append(f"{mean:.1f}%")

    sentence = f"With the same domains held out, the paper has {join_names(scores)}"
    if unit.dataset in published.SAMPLE_OF:
        sentence += ", from 14 times as many digits"
    if backbone != unit.backbone:
        sentence += f", with the backbone {unit.display_name(backbone)}"
    return [f"{sentence}."]
