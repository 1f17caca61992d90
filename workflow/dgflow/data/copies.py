"""Detection of leaks between train and test: duplicate examples, and groups that span domains."""

import sqlite3
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from dgflow.core.names import join_names

KINDS = {
    "across": "identical across domains, which leaks the held-out domain",
    "labels": "identical but with labels that conflict",
    "within": "identical within a domain, which can leak its test split",
}
"""Each kind of duplicate has a description, which messages use."""

MAX_IDS_SHOWN = 3

_CREATE_TABLE = "CREATE TABLE examples (digest, domain, id, number, label, group_name)"
_INSERT_EXAMPLE = "INSERT INTO examples VALUES (?, ?, ?, ?, ?, ?)"
_SELECT_DUPLICATES = """
    SELECT digest, domain, id, number, label FROM examples
    WHERE digest IN (SELECT digest FROM examples GROUP BY digest HAVING count(*) > 1)
    ORDER BY digest, domain, id, number
"""
_SELECT_GROUPS_IN_SEVERAL_DOMAINS = """
    SELECT group_name FROM examples
    WHERE group_name NOT NULL
    GROUP BY group_name HAVING min(domain) < max(domain)
"""


class Duplicate(NamedTuple):
    """An example that has the same content as another one."""

    domain: str
    id: str
    number: int
    """This is its position among its domain's examples, counted from 1."""
    label: str


class DuplicateIndex:
    """An index of examples by the hash of their content, in which duplicates can be looked up."""

    def __init__(self) -> None:
        # SQLite keeps a database without a name in a temporary file, so memory use stays constant.
        self._database = sqlite3.connect("")
        self._database.execute(_CREATE_TABLE)
        self._domain_sizes: Counter[str] = Counter()

    def add(self, digest: str | None, domain: str, label: str, name: str, group: str = "") -> None:
        """Add an example to the index.

        Parameters
        ----------
        digest : str or None
            The hash of its content. An example without one is nobody's duplicate.
        domain, label, name, group : str
            Its domain, class, id and group.
        """
        self._domain_sizes[domain] += 1
        number = self._domain_sizes[domain]
        row = (digest, domain, name, number, label, group or None)
        self._database.execute(_INSERT_EXAMPLE, row)

    def sets(self) -> Iterator[list[Duplicate]]:
        """Yield each set of two or more examples that have the same content."""
        rows = self._database.execute(_SELECT_DUPLICATES)
        for _, matches in groupby(rows, key=itemgetter(0)):
            yield [
                Duplicate(domain, name, number, label) for _, domain, name, number, label in matches
            ]

    def surplus(self) -> Iterator[Duplicate]:
        """Yield the examples that `duplicates: drop` leaves out.

        The first example of each set stays, unless the labels in the set conflict.
        """
        for duplicates in self.sets():
            if "labels" in kinds_of(duplicates):
                yield from duplicates
            else:
                yield from duplicates[1:]

    def warnings(self) -> list[str]:
        """Return a warning for each kind of duplicate, and one for groups that span domains."""
        counts: Counter[str] = Counter()
        first_ids: dict[str, list[str]] = {}
        for duplicates in self.sets():
            for kind in kinds_of(duplicates):
                counts[kind] += len(duplicates)
                if kind not in first_ids:
                    first_ids[kind] = [copy.id for copy in duplicates]

        warnings = []
        for kind, description in KINDS.items():
            if counts[kind]:
                ids = join_names(first_ids[kind], MAX_IDS_SHOWN)
                warnings.append(
                    f"{counts[kind]:,} examples are {description}, such as {ids}. "
                    "`duplicates: drop` leaves the copies out."
                )

        groups = [name for (name,) in self._database.execute(_SELECT_GROUPS_IN_SEVERAL_DOMAINS)]
        if groups:
            warnings.append(
                f"these groups link a held-out domain to the sources: {join_names(groups)}"
            )
        return warnings


def kinds_of(duplicates: list[Duplicate]) -> list[str]:
    """Return the keys of `KINDS` that describe a set of identical examples."""
    domains = {copy.domain for copy in duplicates}
    labels = {copy.label for copy in duplicates}
    domain_label_pairs = {(copy.domain, copy.label) for copy in duplicates}

    kinds = []
    if len(domains) > 1:
        kinds.append("across")
    if len(labels) > 1:
        kinds.append("labels")
    if len(domain_label_pairs) < len(duplicates):
        kinds.append("within")
    return kinds
