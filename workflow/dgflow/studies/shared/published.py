"""Helps the studies to set a paper's published results beside dgflow's own."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from dgflow.core.names import join_names
from dgflow.report.table import Number
from dgflow.studies.shared.results import AnyReportData, StudyResults
from dgflow.studies.shared.summaries import BLANK, describe_setting


def table_domains(results: AnyReportData, paper_domains: Sequence[str]) -> list[str]:
    """Return all of the paper's domains, followed by any others that were held out."""
    return list(dict.fromkeys([*paper_domains, *results.held_out]))


def in_columns(entries: Mapping[str, Number], domains: Sequence[str]) -> list[Number]:
    """Return the entry for each of the domains, with a blank where there is none."""
    return [entries.get(domain, BLANK) for domain in domains]


def covers_the_papers_domains(unit: StudyResults[Any], paper_domains: Sequence[str]) -> bool:
    """Return whether a unit's summaries over domains may share a column with the paper's."""
    return set(unit.held_out) == set(paper_domains)


def mean_on_held_out(
    unit: StudyResults[Any],
    paper_domains: Sequence[str],
    paper_scores: Sequence[float],
    paper_average: float,
) -> float:
    """Average the paper's scores over the unit's held-out domains, or give NaN if it lacks one."""
    # The mean of the rounded scores may differ from the paper's own average in the last digit.
    if covers_the_papers_domains(unit, paper_domains):
        return paper_average
    scores = dict(zip(paper_domains, paper_scores, strict=True))
    return sum(scores.get(domain, math.nan) for domain in unit.held_out) / len(unit.held_out)


def describe_differences(
    unit: StudyResults[Any], paper_domains: Sequence[str], differences: Sequence[str]
) -> str:
    """Return a paragraph on how a unit's set-up differs from the paper's.

    Parameters
    ----------
    unit
        The unit. Its reductions and its domains are described here.
    paper_domains
        The domains of the paper's dataset.
    differences
        Sentences on whatever else differs, such as the backbone.
    """
    sentences = list(differences)
    if unit.reductions:
        sentences.append(f"It has only {join_names(unit.reductions, len(unit.reductions))}.")
    if set(unit.domains) != set(paper_domains):
        sentences.append("Its dataset does not have the same domains as the paper's.")
    if any(unit.settings.train_fraction.get(domain, 1) < 1 for domain in unit.domains):
        sentences.append("It trains on only a part of some domains.")
    if not covers_the_papers_domains(unit, paper_domains):
        sentences.append(
            "It does not hold out the same domains as the paper, so it has no average here. "
            "Compare it domain by domain."
        )

    name = f"dgflow's run ({describe_setting(unit)})"
    if not sentences:
        return f"{name} has the paper's dataset and backbone, and is not reduced."
    return " ".join([f"{name} differs from the paper's.", *sentences])


def describe_changed_settings(unit: StudyResults[Any], defaults: Any, keys: Sequence[str]) -> str:
    """Return a sentence on which of these settings are not at their defaults, or "" if all are."""
    changed = [key for key in keys if getattr(unit.settings, key) != getattr(defaults, key)]
    if not changed:
        return ""
    return f"It has its own settings for {join_names(changed, len(changed))}."
