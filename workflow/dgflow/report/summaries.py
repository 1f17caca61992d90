"""Means and errors over seeds and held-out domains, as the papers take them."""

import math
from collections.abc import Sequence

import pandas as pd

from dgflow.report.results import Cell
from dgflow.report.table import Number

RULE_NAMES = {
    "domain_wise": "domain-wise",
    "instance_wise": "instance-wise",
    "training_domain": "training-domain",
    "leave_one_domain_out": "leave-one-domain-out",
    "oracle": "oracle",
}
ORACLE_NOTE = "The oracle looks at the held-out domain, and is not a method."


def rules_of(cell: Cell) -> list[str]:
    return [rule for rule in RULE_NAMES if rule in cell.settings["selection"]]


def held_out_domains(cells: Sequence[Cell]) -> list[str]:
    return [name for name in cells[0].domains if any(name in cell.held_out for cell in cells)]


def percent(accuracies: pd.Series, spread: str | None = "sample") -> Number:
    """The mean ± its standard error, which a single value does not have."""
    count = len(accuracies)
    error = (
        accuracies.std(ddof=spread == "sample") / math.sqrt(count) if spread and count > 1 else None
    )
    return Number(100 * accuracies.mean(), error and 100 * error, count)


def by_domain(
    runs: pd.DataFrame, value: str, cell: Cell, domains: Sequence[str], spread: str | None
) -> list[Number]:
    """One entry for each domain, then their average and the worst of them."""
    grid = runs.pivot(index="seed", columns="held_out", values=value).reindex(columns=domains)
    entries = [percent(grid[domain].dropna(), spread) for domain in domains]
    # A seed that lacks a domain would average over other domains than the rest.
    average = percent(grid[cell.held_out].dropna().mean(axis=1), spread)
    worst = min((entry for entry in entries if entry.n), key=lambda e: e.value, default=average)
    return [*entries, average, worst]
