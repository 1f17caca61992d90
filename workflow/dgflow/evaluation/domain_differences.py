"""Finds the columns and the classes in which a test domain differs from the other domains.

Every difference is one between two shares of examples: those that lack a value, that have some
category, or whose number is at most some threshold. It is reported only if it is large enough to
matter, and too large for chance. So a small domain does not stand out through noise, nor a large
one through a trifle.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import rel_entr

from dgflow.data.columns import Column
from dgflow.data.splits import Indices
from dgflow.evaluation.temperature import Floats

Cells = NDArray[np.floating]

FALSE_ALARM_RATE = 0.05
"""If no domain differs, this bounds the chance that any is said to, over all tests together."""
SMALLEST_GAP = 0.1
"""A column has moved only if some share of its values differs by this much."""
SMALLEST_CLASS_EFFECT = 0.2
"""This is a small effect by Cohen's h, such as 50% against 40%, or 4% against 1%."""

THRESHOLD_QUANTILES = np.linspace(0.1, 0.9, 9)
MOST_CODES = 6
"""A column of numbers with this few different values is treated as one of categories."""
MOST_CATEGORIES = 1000
SHARE_OF_GAP_AT_MEDIAN = 0.4
"""Medians describe a difference only if this much of it shows there, unlike a change of spread."""


@dataclass(frozen=True)
class Difference:
    """One way in which a test domain differs from the others.

    Attributes
    ----------
    name : str
        The name of the column or the class.
    kind : {"missing", "category", "new_categories", "at_most", "median", "class"}
    own, others : float
        The share of examples in the domain and in the others, or for "median" the two medians.
    size : float
        How much of the domain is affected, from 0 to 1. Differences are ranked by it.
    value : str or float or None
        The category for "category", and the threshold for "at_most".
    """

    name: str
    kind: str
    own: float
    others: float
    size: float
    value: str | float | None = None


class Shares(NamedTuple):
    """Some shares in each test domain and in its others, as arrays of shape (tests, shares).

    The numbers of independent examples behind them have the shape (tests, 1).
    """

    own: Floats
    others: Floats
    n_own: Floats
    n_others: Floats

    def exceed_chance(self, n_columns: int = 1) -> NDArray[np.bool_]:
        """Return which shares differ by more than chance, with Bonferroni's correction.

        The p-value is bounded by Chernoff's inequality, which unlike the normal approximation
        holds for a handful of examples too.
        """
        total = self.n_own * self.own + self.n_others * self.others
        pooled = _ratio(total, self.n_own + self.n_others)
        evidence = self.n_own * _divergence(self.own, pooled)
        evidence += self.n_others * _divergence(self.others, pooled)
        return 2 * np.exp(-evidence) * self.own.size * n_columns <= FALSE_ALARM_RATE


class DomainComparison:
    """Compares each test domain with its others, from some or all examples of every domain.

    Parameters
    ----------
    domain : array of shape (examples,)
        Each example's domain, as an index into `sizes`. Every domain must have an example.
    units : array of shape (examples,)
        Examples with the same number are not independent, as in a group, and count as one.
    sizes : array of shape (domains,)
        The full size of each domain, in proportion to which it counts among the others.
    tests : array of shape (tests,)
        The test domains.
    is_other : boolean array of shape (tests, domains)
        The domains that each test domain is compared with.
    """

    def __init__(
        self,
        domain: Indices,
        units: Indices,
        sizes: Indices,
        tests: Indices,
        is_other: NDArray[np.bool_],
    ) -> None:
        self.domain = domain
        self.units = units
        self.tests = tests
        self.is_other = is_other
        self.n_rows = np.bincount(domain)
        other_sizes = is_other * sizes
        self.weights = other_sizes / other_sizes.sum(axis=1, keepdims=True)

        n_independent = count_independent(domain, units)
        self.n_own = n_independent[tests, None]
        self.n_others = 1 / (self.weights**2 @ (1 / n_independent))[:, None]

    def class_differences(
        self, labels: Indices, classes: Sequence[str], most: int
    ) -> tuple[list[list[Difference]], list[int]]:
        """Return the `most` classes that differ most in each test domain, and how many differ."""
        shares = self._shares_of_values(self._count(labels, len(classes)))
        effects = 2 * np.abs(np.arcsin(np.sqrt(shares.own)) - np.arcsin(np.sqrt(shares.others)))
        differs = shares.exceed_chance() & (effects >= SMALLEST_CLASS_EFFECT)

        differences: list[list[Difference]] = [[] for _ in self.tests]
        for test, code in np.argwhere(differs):
            own = float(shares.own[test, code])
            others = float(shares.others[test, code])
            difference = Difference(classes[code], "class", own, others, abs(own - others))
            differences[test].append(difference)
        largest = [sorted(of_test, key=_largest_first)[:most] for of_test in differences]
        return largest, [len(of_test) for of_test in differences]

    def column_differences(
        self, columns: Sequence[tuple[Column, Cells]], most: int
    ) -> tuple[list[list[Difference]], list[int]]:
        """Return the `most` columns that moved most in each test domain, and how many moved in all.

        Each column comes with its cells, which are numbers, booleans or categories as
        `data/columns.py` describes.
        """
        moved: list[list[tuple[Difference, Cells]]] = [[] for _ in self.tests]
        for column, cells in columns:
            for test, difference in self._largest_differences(cells, column, len(columns)).items():
                moved[test].append((difference, cells))

        differences = []
        for test, entries in enumerate(moved):
            entries.sort(key=lambda entry: _largest_first(entry[0]))
            differences.append(
                [self._as_medians(difference, cells, test) for difference, cells in entries[:most]]
            )
        return differences, [len(entries) for entries in moved]

    def _largest_differences(
        self, cells: Cells, column: Column, n_columns: int
    ) -> dict[int, Difference]:
        """Return one column's largest difference, for each test domain in which it has any."""
        has_value = ~np.isnan(cells)
        present = self._count(np.where(has_value, 0, -1), 1) / self.n_rows[:, None]
        missing = Shares(
            1 - present[self.tests], self.weights @ (1 - present), self.n_own, self.n_others
        )
        findings = [("missing", [None], missing)]
        if has_value.any():
            findings += self._shares_of_column(cells, column)

        largest: dict[int, Difference] = {}
        for kind, values, shares in findings:
            gaps = np.abs(shares.own - shares.others)
            differs = shares.exceed_chance(n_columns * len(findings)) & (gaps >= SMALLEST_GAP)
            if kind == "new_categories":
                differs &= shares.own > shares.others
            sizes = gaps if kind == "missing" else gaps * present[self.tests]
            for test, index in np.argwhere(differs).tolist():
                own = float(shares.own[test, index])
                others = float(shares.others[test, index])
                size = float(sizes[test, index])
                difference = Difference(column.name, kind, own, others, size, values[index])
                largest[test] = min(largest.get(test, difference), difference, key=_largest_first)
        return largest

    def _shares_of_column(
        self, cells: Cells, column: Column
    ) -> list[tuple[str, list[str | float | None], Shares]]:
        """Return each kind of share that a column's values have, with what the shares are of."""
        is_missing = np.isnan(cells)
        distinct, frequencies = np.unique(cells[~is_missing], return_counts=True)
        if column.type == "number" and len(distinct) > MOST_CODES:
            thresholds = np.quantile(cells[~is_missing], THRESHOLD_QUANTILES, method="lower")
            thresholds = np.unique(thresholds)
            bins = np.where(is_missing, -1, np.searchsorted(thresholds, cells))
            shares = self._shares_of_values(self._count(bins, len(thresholds) + 1))
            at_most = shares._replace(
                own=shares.own.cumsum(axis=1)[:, :-1], others=shares.others.cumsum(axis=1)[:, :-1]
            )
            return [("at_most", thresholds.tolist(), at_most)]

        commonest = np.sort(distinct[np.argsort(-frequencies, kind="stable")[:MOST_CATEGORIES]])
        codes = np.where(np.isin(cells, commonest), np.searchsorted(commonest, cells), -1)
        shares = self._shares_of_values(self._count(codes, len(commonest)))
        values = [_name_of_value(value, column) for value in commonest.tolist()]
        findings = [("category", values, shares)]
        if column.type == "category":
            findings.append(("new_categories", [None], self._new_categories(codes, shares)))
        return findings

    def _new_categories(self, codes: Indices, shares: Shares) -> Shares:
        """Return the share of categories that the others lack, against what chance would give.

        That is the share of the others' units whose category occurs only once (Good, 1953).
        """
        n_codes = shares.own.shape[1]
        _, first_rows = np.unique(self.units * (n_codes + 1) + codes, return_index=True)
        once_per_unit = np.full_like(codes, -1)
        once_per_unit[first_rows] = codes[first_rows]
        other_counts = self.is_other @ self._count(once_per_unit, n_codes)
        own = np.sum(shares.own * (other_counts == 0), axis=1, keepdims=True)
        n_singletons = np.sum(other_counts == 1, axis=1, keepdims=True)
        by_chance = _ratio(n_singletons, other_counts.sum(axis=1, keepdims=True))
        return shares._replace(own=own, others=by_chance)

    def _count(self, codes: Indices, n_codes: int) -> Floats:
        """Return how often each domain has each code. Negative codes are not counted."""
        is_counted = codes >= 0
        pairs = self.domain[is_counted] * n_codes + codes[is_counted]
        counts = np.bincount(pairs, minlength=len(self.n_rows) * n_codes)
        return counts.reshape(-1, n_codes).astype(np.float64)

    def _shares_of_values(self, counts: Floats) -> Shares:
        """Return the share of each code among the examples that were counted."""
        of_all_rows = counts / self.n_rows[:, None]
        own = of_all_rows[self.tests]
        others = self.weights @ of_all_rows
        own_total = own.sum(axis=1, keepdims=True)
        others_total = others.sum(axis=1, keepdims=True)
        return Shares(
            own=_ratio(own, own_total),
            others=_ratio(others, others_total),
            n_own=self.n_own * own_total,
            n_others=self.n_others * others_total,
        )

    def _as_medians(self, difference: Difference, cells: Cells, test: int) -> Difference:
        """Return a difference of numbers as one of medians, if those show it."""
        if difference.kind != "at_most":
            return difference
        has_value = ~np.isnan(cells)
        own_cells = cells[has_value & (self.domain == self.tests[test])]
        is_other = has_value & self.is_other[test, self.domain]
        other_cells = cells[is_other]
        weights = (self.weights[test] / self.n_rows)[self.domain[is_other]]
        own = float(np.median(own_cells))
        others = float(np.quantile(other_cells, 0.5, weights=weights, method="inverted_cdf"))

        gap = np.mean(own_cells <= others) - np.average(other_cells <= others, weights=weights)
        largest_gap = abs(difference.own - difference.others)
        if own == others or abs(gap) < SHARE_OF_GAP_AT_MEDIAN * largest_gap:
            return difference
        return Difference(difference.name, "median", own, others, difference.size)


def count_independent(domain: Indices, units: Indices) -> Floats:
    """Return how many independent examples each domain is worth, if a unit's examples are alike.

    This is Kish's effective sample size. Without groups it is the number of examples.
    """
    n_units = units.max() + 1
    pairs, unit_sizes = np.unique(domain * n_units + units, return_counts=True)
    return np.bincount(domain) ** 2 / np.bincount(pairs // n_units, weights=unit_sizes**2)


def _name_of_value(value: float, column: Column) -> str | float | None:
    if column.type == "category":
        return column.categories[int(value)]
    if column.type == "boolean":
        return "true" if value else "false"
    return value


def _largest_first(difference: Difference) -> tuple[float, bool]:
    """Return a sort key. Of two equal gaps, it prefers what the domain has more of."""
    return -round(difference.size, 9), difference.own < difference.others


def _ratio(numerator: NDArray[np.number], denominator: Floats) -> Floats:
    """Divide, and give 0 where the denominator is 0."""
    return numerator / np.where(denominator > 0, denominator, np.inf)


def _divergence(share: Floats, reference: Floats) -> Floats:
    """Return the Kullback-Leibler divergence between two coins with these chances of heads."""
    share = np.clip(share, 0, 1)
    reference = np.clip(reference, 1e-12, 1 - 1e-12)
    return rel_entr(share, reference) + rel_entr(1 - share, 1 - reference)
