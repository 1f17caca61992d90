"""Puts the study `variance` and its results into words, for the report and the terminal."""

import math

import pandas as pd

from dgflow.core.names import join_names
from dgflow.studies.shared.papers import NETWORK_TERMS, SELECTION_TERMS, VARIANCE_PAPER, Narrative
from dgflow.studies.shared.published import mean_on_held_out
from dgflow.studies.shared.results import ReportData
from dgflow.studies.shared.summaries import describe_finding, mean_over_domains, rule_name
from dgflow.studies.variance import published
from dgflow.studies.variance.claims import WEIGHTING_CORRECTION
from dgflow.studies.variance.results import NOT_APPLICABLE, VarianceResults
from dgflow.studies.variance.study import STUDY

INTRODUCTION = (
    "This study follows Appendix A of the variance paper. It trains a network with each penalty, "
    "and scores it in distribution as the paper does. dgflow adds ERM and the score on the "
    "held-out domain, which the paper's table leaves out."
)
NOTHING_PUBLISHED = (
    "The paper's results are for ResNet-50, fine-tuned on the image benchmarks PACS and VLCS. This "
    "study ran on neither of dgflow's built-in copies of them, so no published values are shown."
)

TERMS = {
    "λ": "The weight of the penalty in the loss. At λ = 0 there is no penalty.",
    "balanced batches": "Each training batch has as many examples from every source domain.",
    "proportional batches": (
        "Each source domain's share of a batch follows its size. The paper calls these unbalanced."
    ),
    "risk": "A model's mean loss on a domain, or on a mixture of domains.",
}


def narrate(results: ReportData[VarianceResults]) -> Narrative:
    """Introduce the study, and say how each unit's penalties compare with ERM and the paper."""
    introduction = [INTRODUCTION]
    if not any(unit.dataset in published.DOMAINS for unit in results.units):
        introduction.append(NOTHING_PUBLISHED)
    terms = dict(TERMS)
    for unit in results.units:
        terms |= {f"{rule_name(rule)} selection": SELECTION_TERMS[rule] for rule in unit.rules}
    findings = [describe_finding(unit, _describe_scores(unit)) for unit in results.units]
    return Narrative(STUDY.title, [VARIANCE_PAPER], introduction, NETWORK_TERMS, terms, findings)


def _describe_scores(unit: VarianceResults) -> list[str]:
    selections = unit.selections(unit.rules[:1])
    method_columns = ["algorithm", "batches"]
    id_means = mean_over_domains(selections, method_columns, unit.id_column, unit)
    ood_means = mean_over_domains(selections, method_columns, unit.ood_column, unit)
    if id_means.empty or ood_means.empty:
        return []
    metric = unit.scale.metric.title
    sentences = [
        f"The in-distribution {metric} was {_list_scores(unit, id_means)}.",
        *_describe_published_scores(unit),
        f"The held-out {metric} was {_list_scores(unit, ood_means)}.",
    ]
    if selections.batches.nunique() > 1:
        sentences.append("The ranges include runs with balanced and with proportional batches.")
    if unit.has_equal_domains:
        sentences.append(f"Here {NOT_APPLICABLE}.")
    return sentences


def _list_scores(unit: VarianceResults, means: pd.Series) -> str:
    """Name the scores of weighting correction, the other penalties and ERM, in one phrase."""
    algorithms = means.index.get_level_values("algorithm")
    is_corrected = algorithms == WEIGHTING_CORRECTION[0]
    is_erm = algorithms == "ERM"
    others = "the other penalties" if is_corrected.any() else "the penalties"
    groups = {
        "weighting correction": means[is_corrected],
        others: means[~is_corrected & ~is_erm],
        "ERM": means[is_erm],
    }
    phrases = []
    for name, scores in groups.items():
        if not scores.empty:
            lowest = unit.scale.metric.format_value(scores.min())
            highest = unit.scale.metric.format_value(scores.max())
            span = lowest if lowest == highest else f"{lowest} to {highest}"
            phrases.append(f"{span} for {name}")
    return join_names(phrases)


def _describe_published_scores(unit: VarianceResults) -> list[str]:
    """Give the paper's in-distribution accuracies, averaged over the same held-out domains."""
    if unit.task_name != "classification" or unit.dataset not in published.DOMAINS:
        return []
    paper_domains = published.DOMAINS[unit.dataset]
    means = {}
    for method, result in published.results_on(unit.dataset).items():
        mean = mean_on_held_out(unit, paper_domains, result.accuracies, result.average)
        if math.isnan(mean):
            return []
        means[method] = mean
    corrected = means.pop(WEIGHTING_CORRECTION)
    return [
        f"With the same domains held out, the paper's fine-tuned ResNet-50 has {corrected:.1f}% "
        f"for weighting correction and {min(means.values()):.1f}% to {max(means.values()):.1f}% "
        "for the other penalties."
    ]
