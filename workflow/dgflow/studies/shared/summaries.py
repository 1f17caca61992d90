"""Averages scores over seeds and held-out domains, in the way that the papers' tables do."""

import math
from collections.abc import Sequence
from typing import Any

import pandas as pd

from dgflow.report.table import Number
from dgflow.studies.shared.results import StudyResults

ORACLE_NOTE = "The oracle looks at the held-out domain, and is not a method."


def rule_name(rule: str) -> str:
    """Return a selection rule's name as tables show it, such as `domain-wise`."""
    return rule.replace("_", "-")


def by_domain(
    runs: pd.DataFrame,
    value: str,
    unit: StudyResults[Any],
    domains: Sequence[str],
    spread: str | None,
) -> list[Number]:
    """Return a table's entries for one method: one per domain, the average, and the worst domain.

    Parameters
    ----------
    runs
        One row for each `seed` and `held_out` domain.
    value
        The column of `runs` that holds the score.
    unit
        The unit of the runs. The average is over its held-out domains.
    domains
        The table's columns. They may include domains that only other units hold out.
    spread
        The kind of standard error, as in `ScoreScale.mean`.
    """
    grid = runs.pivot(index="seed", columns="held_out", values=value).reindex(columns=domains)
    entries = [unit.scale.mean(grid[domain].dropna(), spread) for domain in domains]

    # A seed that lacks a domain is dropped, so that all seeds average over the same domains.
    complete_seeds = grid[unit.held_out].dropna()
    average = unit.scale.mean(complete_seeds.mean(axis=1), spread)

    filled_entries = [entry for entry in entries if entry.n]
    sign = unit.scale.metric.sign
    worst = min(filled_entries, key=lambda entry: sign * entry.value, default=average)
    return [*entries, average, worst]


def published_row(
    paper_domains: Sequence[str], paper_scores: Sequence[float], domains: Sequence[str]
) -> list[Number]:
    """Return a paper's score for each of `domains`, with a blank where the paper has none."""
    scores = dict(zip(paper_domains, paper_scores, strict=True))
    return [Number(scores.get(domain, math.nan)) for domain in domains]
