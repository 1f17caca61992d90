"""Averages scores over seeds and held-out domains, for the papers' tables and for sentences.

Domains differ greatly in difficulty, so two averages can be compared only if they are over the same
domains. The functions here therefore give no summary of a row that lacks one of the domains.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd

from dgflow.core.names import format_count
from dgflow.report.table import Number
from dgflow.studies.shared.results import AnyReportData, StudyResults

ORACLE_NOTE = (
    "The oracle selects by looking at the held-out domain. It is there for reference, and cannot "
    "be used in practice."
)
INCOMPLETE_ROW_NOTE = (
    "A row that lacks one of the domains has no summary over them, because that could not be "
    "compared with the other rows."
)

BLANK = Number(math.nan)


class DomainScores(NamedTuple):
    """A table's entries for one method."""

    by_domain: list[Number]
    average: Number
    worst: Number

    @property
    def entries(self) -> list[Number]:
        """The score on each domain, followed by the average and the worst."""
        return [*self.by_domain, self.average, self.worst]

    @property
    def deviation(self) -> Number:
        """The population standard deviation over the domains, as the complexity paper gives it."""
        if math.isnan(self.average.value):
            return BLANK
        values = pd.Series([entry.value for entry in self.by_domain])
        return Number(values.std(ddof=0), form=self.average.form)


def rule_name(rule: str) -> str:
    """Return a selection rule's name as tables show it, such as `domain-wise`."""
    return rule.replace("_", "-")


def summarise_domains(
    runs: pd.DataFrame,
    value: str,
    unit: StudyResults[Any],
    domains: Sequence[str],
    spread: str | None,
) -> DomainScores:
    """Return one method's mean score on each domain, with the average and the worst of those.

    Parameters
    ----------
    runs
        One row for each `seed` and `held_out` domain.
    value
        The column of `runs` that holds the score.
    unit
        The unit of the runs.
    domains
        The table's columns. If the runs lack one of them, the average and the worst are blank.
    spread
        The kind of standard error, as in `ScoreScale.mean`.
    """
    grid = runs.pivot(index="seed", columns="held_out", values=value).reindex(columns=domains)
    entries = [unit.scale.mean(grid[domain].dropna(), spread) for domain in domains]

    # A seed that lacks a domain is dropped, so that all seeds average over the same domains.
    complete_seeds = grid.dropna()
    average = unit.scale.mean(complete_seeds.mean(axis=1), spread)
    if complete_seeds.empty:
        return DomainScores(entries, average, worst=average)

    sign = unit.scale.metric.sign
    worst = min(entries, key=lambda entry: sign * entry.value)
    return DomainScores(entries, average, worst)


def coverage_notes(results: AnyReportData) -> list[str]:
    """Return the notes for a table of one dataset whose averages are not over all its domains."""
    notes = []
    n_held_out = len(results.held_out)
    n_domains = len(results.units[0].domains)
    if n_held_out < n_domains:
        notes.append(f"The summaries cover only {n_held_out} of the {n_domains} domains.")
    if any(len(unit.held_out) < n_held_out for unit in results.units):
        notes.append(INCOMPLETE_ROW_NOTE)
    return notes


def mean_over_domains(
    runs: pd.DataFrame, by: str | list[str], value: str, unit: StudyResults[Any]
) -> pd.Series:
    """Return the mean of `value` for each group of runs that covers all the held-out domains."""
    if runs.empty:
        return pd.Series(dtype=float)
    domain_means = runs.pivot_table(index=by, columns="held_out", values=value)
    return domain_means.reindex(columns=unit.held_out).dropna().mean(axis=1)


def describe_setting(unit: StudyResults[Any]) -> str:
    """Return the words that tell a unit from others on its dataset, such as "backbone raw"."""
    setting = f"backbone {unit.display_name(unit.encoder)}"
    if unit.names.experiment != unit.study:
        setting += f", experiment {unit.display_name(unit.names.experiment)}"
    return setting


def describe_finding(unit: StudyResults[Any], sentences: Sequence[str]) -> str:
    """Return a paragraph that says what a unit ran, and then what came out of it."""
    if len(unit.held_out) == 1:
        held_out = f"only the domain '{unit.display_name(unit.held_out[0])}' held out"
    elif len(unit.held_out) == len(unit.domains):
        held_out = f"each of its {len(unit.domains)} domains held out in turn"
    else:
        held_out = f"{len(unit.held_out)} of its {len(unit.domains)} domains held out in turn"
    seeds = format_count(len(unit.settings.seeds), "seed")
    dataset = unit.display_name(unit.dataset)
    opening = f"The study ran on {dataset} ({describe_setting(unit)}), with {seeds} and {held_out}."
    outcome = " ".join(sentences) or "Too few runs have finished for an average."
    return f"{opening} {outcome}"
