"""Means and errors over seeds and held-out domains, as the papers take them."""

import math
from collections.abc import Sequence
from typing import Any

import pandas as pd

from dgflow.report.table import Number
from dgflow.studies.shared.results import StudyResults

ORACLE_NOTE = "The oracle looks at the held-out domain, and is not a method."


def rule_name(rule: str) -> str:
    return rule.replace("_", "-")


def percent(accuracies: pd.Series, spread: str | None = "sample") -> Number:
    """The mean ± its standard error, which a single value does not have."""
    count = len(accuracies)
    has_error = spread and count > 1
    error = accuracies.std(ddof=spread == "sample") / math.sqrt(count) if has_error else None
    return Number(100 * accuracies.mean(), error and 100 * error, count, ranked=True)


def by_domain(
    runs: pd.DataFrame,
    value: str,
    unit: StudyResults[Any],
    domains: Sequence[str],
    spread: str | None,
) -> list[Number]:
    """One entry for each domain, then their average and the worst of them."""
    grid = runs.pivot(index="seed", columns="held_out", values=value).reindex(columns=domains)
    entries = [percent(grid[domain].dropna(), spread) for domain in domains]
    # A seed that lacks a domain would average over other domains than the rest.
    average = percent(grid[unit.held_out].dropna().mean(axis=1), spread)
    worst = min((entry for entry in entries if entry.n), key=lambda e: e.value, default=average)
    return [*entries, average, worst]


def published_row(
    theirs: Sequence[str], scores: Sequence[float], shown: Sequence[str]
) -> list[Number]:
    """A paper's scores for the domains `theirs`, in the order `shown`."""
    known = dict(zip(theirs, scores, strict=True))
    return [Number(known.get(domain, math.nan)) for domain in shown]
