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
RARE_CATEGORIES = "(a rare category)"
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
    in_domain, in_others : float
        The share of examples in the domain and in the others, or for "median" the two medians.
    size : float
        How much of the domain is affected, from 0 to 1. Differences are ranked by it.
    value : str or float or None
        The category for "category", and the threshold for "at_most".
    """

    name: str
    kind: str
    in_domain: float
    in_others: float
    size: float
    value: str | float | None = None


class Shares(NamedTuple):
    """Some shares in each test domain and in its others, as arrays of shape (tests, shares).

    The numbers of independent examples behind them have the shape (tests, 1).
    """

    in_domain: Floats
    in_others: Floats
    n_in_domain: Floats
    n_others: Floats

    def exceed_chance(self, n_columns: int = 1) -> NDArray[np.bool_]:
        """Return which shares differ by more than chance, with Bonferroni's correction.

        The p-value is bounded by Chernoff's inequality, which unlike the normal approximation
        holds for a handful of examples too.
        """
        total = self.n_in_domain * self.in_domain + self.n_others * self.in_others
        pooled = _ratio(total, self.n_in_domain + self.n_others)
        evidence = self.n_in_domain * _divergence(self.in_domain, pooled)
        evidence += self.n_others * _divergence(self.in_others, pooled)
        return 2 * np.exp(-evidence) * self.in_domain.size * n_columns <= FALSE_ALARM_RATE


SharesOfKind = tuple[str, list[str | float | None], Shares]
"""This holds a `Difference.kind`, the `Difference.value` of each share, and the shares."""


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
        self.n_in_domain = n_independent[tests, None]
        self.n_others = 1 / (self.weights**2 @ (1 / n_independent))[:, None]

    def class_differences(
        self, labels: Indices, classes: Sequence[str], most: int
    ) -> tuple[list[list[Difference]], list[int]]:
        """Return the `most` classes that differ most in each test domain, and how many differ."""
        shares = self._shares_of_values(self._count(labels, len(classes)))
        angles = 2 * np.arcsin(np.sqrt([shares.in_domain, shares.in_others]))
        differs = shares.exceed_chance() & (np.abs(angles[0] - angles[1]) >= SMALLEST_CLASS_EFFECT)

        differences: list[list[Difference]] = [[] for _ in self.tests]
        for test, code in np.argwhere(differs):
            in_domain = float(shares.in_domain[test, code])
            others = float(shares.in_others[test, code])
            size = abs(in_domain - others)
            differences[test].append(Difference(classes[code], "class", in_domain, others, size))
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
            1 - present[self.tests], self.weights @ (1 - present), self.n_in_domain, self.n_others
        )
        findings: list[SharesOfKind] = [("missing", [None], missing)]
        if has_value.any():
            findings += self._shares_of_column(cells, column)

        largest: dict[int, Difference] = {}
        for kind, values, shares in findings:
            gaps = np.abs(shares.in_domain - shares.in_others)
            differs = shares.exceed_chance(n_columns * len(findings)) & (gaps >= SMALLEST_GAP)
            if kind == "new_categories":
                differs &= shares.in_domain > shares.in_others
            sizes = gaps if kind == "missing" else gaps * present[self.tests]
            for test, index in np.argwhere(differs).tolist():
                in_domain = float(shares.in_domain[test, index])
                others = float(shares.in_others[test, index])
                size = float(sizes[test, index])
                difference = Difference(column.name, kind, in_domain, others, size, values[index])
                largest[test] = min(largest.get(test, difference), difference, key=_largest_first)
        return largest

    def _shares_of_column(self, cells: Cells, column: Column) -> list[SharesOfKind]:
        """Return each kind of share that a column's values have, with what the shares are of."""
        is_missing = np.isnan(cells)
        distinct, frequencies = np.unique(cells[~is_missing], return_counts=True)
        if column.type == "number" and len(distinct) > MOST_CODES:
            thresholds = np.quantile(cells[~is_missing], THRESHOLD_QUANTILES, method="lower")
            # If nearly all cells hold the highest value, only a lower threshold divides them.
            just_below = distinct[distinct < thresholds[0]][-1:]
            thresholds = np.unique(np.concatenate([just_below, thresholds]))
            bins = np.where(is_missing, -1, np.searchsorted(thresholds, cells))
            shares = self._shares_of_values(self._count(bins, len(thresholds) + 1))
            at_most = shares._replace(
                in_domain=shares.in_domain.cumsum(axis=1)[:, :-1],
                in_others=shares.in_others.cumsum(axis=1)[:, :-1],
            )
            return [("at_most", thresholds.tolist(), at_most)]

        commonest = np.sort(distinct[np.argsort(-frequencies, kind="stable")[:MOST_CATEGORIES]])
        values = [_name_of_value(value, column) for value in commonest.tolist()]
        codes = np.where(is_missing, -1, np.searchsorted(commonest, cells))
        if len(commonest) < len(distinct):
            codes[~is_missing & ~np.isin(cells, commonest)] = len(values)
            values.append(RARE_CATEGORIES)
        shares = self._shares_of_values(self._count(codes, len(values)))
        findings = [("category", values, shares)]
        if column.type == "category":
            findings.append(("new_categories", [None], self._new_categories(codes, shares)))
        return findings

    def _new_categories(self, codes: Indices, shares: Shares) -> Shares:
        """Return the share of categories that the others lack, against what chance would give.

        That is the share of the others' units whose category occurs only once (Good, 1953).
        """
        n_codes = shares.in_domain.shape[1]
        _, first_rows = np.unique(self.units * (n_codes + 1) + codes, return_index=True)
        once_per_unit = np.full_like(codes, -1)
        once_per_unit[first_rows] = codes[first_rows]
        other_counts = self.is_other @ self._count(once_per_unit, n_codes)
        in_domain = np.sum(shares.in_domain * (other_counts == 0), axis=1, keepdims=True)
        n_singletons = np.sum(other_counts == 1, axis=1, keepdims=True)
        by_chance = _ratio(n_singletons, other_counts.sum(axis=1, keepdims=True))
        return shares._replace(in_domain=in_domain, in_others=by_chance)

    def _count(self, codes: Indices, n_codes: int) -> Floats:
        """Return how often each domain has each code. Negative codes are not counted."""
        is_counted = codes >= 0
        pairs = self.domain[is_counted] * n_codes + codes[is_counted]
        counts = np.bincount(pairs, minlength=len(self.n_rows) * n_codes)
        return counts.reshape(-1, n_codes).astype(np.float64)

    def _shares_of_values(self, counts: Floats) -> Shares:
        """Return the share of each code among the examples that were counted."""
        of_all_rows = counts / self.n_rows[:, None]
        in_domain = of_all_rows[self.tests]
        others = self.weights @ of_all_rows
        domain_total = in_domain.sum(axis=1, keepdims=True)
        others_total = others.sum(axis=1, keepdims=True)
        return Shares(
            in_domain=_ratio(in_domain, domain_total),
            in_others=_ratio(others, others_total),
            n_in_domain=self.n_in_domain * domain_total,
            n_others=self.n_others * others_total,
        )

    def _as_medians(self, difference: Difference, cells: Cells, test: int) -> Difference:
        """Return a difference of numbers as one of medians, if those show it."""
        if difference.kind != "at_most":
            return difference
        has_value = ~np.isnan(cells)
        domain_cells = cells[has_value & (self.domain == self.tests[test])]
        is_other = has_value & self.is_other[test, self.domain]
        other_cells = cells[is_other]
        weights = (self.weights[test] / self.n_rows)[self.domain[is_other]]
        in_domain = float(np.median(domain_cells))
        others = float(np.quantile(other_cells, 0.5, weights=weights, method="inverted_cdf"))

        # Many cells may equal the median, so each side of it is compared.
        gaps = [
            np.mean(domain_cells < others) - np.average(other_cells < others, weights=weights),
            np.mean(domain_cells > others) - np.average(other_cells > others, weights=weights),
        ]
        largest_gap = abs(difference.in_domain - difference.in_others)
        if in_domain == others or np.abs(gaps).max() < SHARE_OF_GAP_AT_MEDIAN * largest_gap:
            return difference
        return Difference(difference.name, "median", in_domain, others, difference.size)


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
    return -round(difference.size, 9), difference.in_domain < difference.in_others


def _ratio(numerator: NDArray[np.number], denominator: Floats) -> Floats:
    """Divide, and give 0 where the denominator is 0."""
    return numerator / np.where(denominator > 0, denominator, np.inf)


def _divergence(share: Floats, reference: Floats) -> Floats:
    """Return the Kullback-Leibler divergence between two coins with these chances of heads."""
    share = np.clip(share, 0, 1)
    reference = np.clip(reference, 1e-12, 1 - 1e-12)
    return rel_entr(share, reference) + rel_entr(1 - share, 1 - reference)
