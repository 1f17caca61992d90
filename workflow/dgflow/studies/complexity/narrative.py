"""Puts the study `complexity` and its results into words, for the report and the terminal."""

from dgflow.studies.complexity.results import ComplexityResults
from dgflow.studies.complexity.study import STUDY
from dgflow.studies.shared.papers import (
    COMPLEXITY_PAPER,
    NETWORK_TERMS,
    SELECTION_TERMS,
    Narrative,
)
from dgflow.studies.shared.results import ReportData
from dgflow.studies.shared.summaries import describe_finding, mean_over_domains, rule_name

INTRODUCTION = (
    "This study follows Section 4.2 of the complexity paper. It trains a two-layer network with "
    "ERM and with algorithms that were designed for new domains, and measures how complex each "
    "network has become. If the paper is right, held-out accuracy first rises and then falls with "
    "complexity, whichever algorithm trained the network.",
    "The paper uses frozen ResNet-18 features, and shows these results only as figures, so no "
    "published values stand beside the ones below. The paper's complexities run from about 0.5 to "
    "3. That scale depends on the network's width and initial weights, so compare the shape of the "
    "curves and not their numbers.",
)

COMPLEXITY_TERM = (
    "The paper's Equation 7, which grows with the size of the second layer's weights and with how "
    "far the first layer has moved from its initial weights."
)

ALGORITHM_TERMS = {
    "CORAL": "Matches the means and covariances of the source domains' features.",
    "IRM": "Invariant risk minimisation seeks features on which one classifier suits every domain.",
    "Mixup": "Trains on blends of examples from different domains.",
    "MMD": "Matches the distributions of the domains' features by maximum mean discrepancy.",
    "RSC": "Representation self-challenging hides the most helpful features during training.",
    "SD": "Spectral decoupling penalises large outputs.",
    "VREx": "Penalises the variance of the source domains' losses.",
}


def narrate(results: ReportData[ComplexityResults]) -> Narrative:
    """Introduce the study, and say how each unit's algorithms compare with ERM."""
    terms = {"complexity": COMPLEXITY_TERM}
    for unit in results.units:
        terms |= {f"{rule_name(rule)} selection": SELECTION_TERMS[rule] for rule in unit.rules}
        for method in unit.methods:
            if method.algorithm in ALGORITHM_TERMS:
                terms[unit.display_name(method.algorithm)] = ALGORITHM_TERMS[method.algorithm]
    findings = [describe_finding(unit, _describe_scores(unit)) for unit in results.units]
    return Narrative(STUDY.title, [COMPLEXITY_PAPER], INTRODUCTION, NETWORK_TERMS, terms, findings)


def _describe_scores(unit: ComplexityResults) -> list[str]:
    selections = unit.selections(unit.rules[:1])
    selections = selections[~selections.algorithm.isin(unit.lacking_sources)]
    means = mean_over_domains(selections, "algorithm", unit.ood_column, unit)
    as_text = unit.scale.metric.format_value

    sentences = []
    if "ERM" in means:
        sentences.append(f"ERM's held-out accuracy was {as_text(means['ERM'])}.")
    others = means.drop("ERM", errors="ignore")
    if len(others) == 1:
        name = unit.display_name(others.index[0])
        sentences.append(f"The algorithm {name} scored {as_text(others.iloc[0])}.")
    elif len(others) > 1:
        lowest = f"{as_text(others.min())} ({unit.display_name(others.idxmin())})"
        highest = f"{as_text(others.max())} ({unit.display_name(others.idxmax())})"
        sentences.append(
            f"The {len(others)} algorithms designed for new domains scored from {lowest} to "
            f"{highest}."
        )
    return sentences
