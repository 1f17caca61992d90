"""Finds what stands on both sides of a split: examples with the same bytes, and groups."""

import sqlite3
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from dgflow.core.names import listed

KINDS = {
    "across": "identical across domains, which leaks the held-out domain",
    "labels": "identical but with labels that conflict",
    "within": "identical within a domain, which can leak its test split",
}


class Copy(NamedTuple):
    domain: str
    id: str
    number: int
    """Among its domain's examples."""
    label: str


class Copies:
    def __init__(self) -> None:
        # A nameless database lies in a temporary file, so memory stays flat.
        self._store = sqlite3.connect("")
        self._store.execute("CREATE TABLE seen (digest, domain, id, number, label, unit)")
        self._counts: Counter[str] = Counter()

    def add(self, digest: str | None, domain: str, label: str, name: str, group: str = "") -> None:
        """An example without a digest is a copy of none."""
        self._counts[domain] += 1
        row = digest, domain, name, self._counts[domain], label, group or None
        self._store.execute("INSERT INTO seen VALUES (?, ?, ?, ?, ?, ?)", row)

    def sets(self) -> Iterator[list[Copy]]:
        repeated = "SELECT digest FROM seen GROUP BY digest HAVING count(*) > 1"
        rows = self._store.execute(
            f"SELECT * FROM seen WHERE digest IN ({repeated}) ORDER BY digest, domain, id, number"
        )
        for _, same in groupby(rows, key=lambda row: row[0]):
            yield [Copy(*row[1:-1]) for row in same]

    def surplus(self) -> Iterator[Copy]:
        """All of a set whose labels conflict, and all but the first of any other."""
        for same in self.sets():
            yield from same if "labels" in kinds_of(same) else same[1:]

    def warnings(self) -> list[str]:
        counts, first = Counter[str](), dict[str, str]()
        for same in self.sets():
            for kind in kinds_of(same):
                counts[kind] += len(same)
                first.setdefault(kind, listed([copy.id for copy in same], most=3))
        found = [
            f"{counts[kind]:,} examples are {what}, such as {first[kind]}. "
            "`duplicates: drop` leaves the copies out."
            for kind, what in KINDS.items()
            if counts[kind]
        ]
        spanning = (
            "SELECT unit FROM seen WHERE unit NOT NULL GROUP BY 1 HAVING min(domain) < max(domain)"
        )
        if names := [name for (name,) in self._store.execute(spanning)]:
            found.append(f"these groups link a held-out domain to the sources: {listed(names)}")
        return found


def kinds_of(same: list[Copy]) -> list[str]:
    domains, labels = {copy.domain for copy in same}, {copy.label for copy in same}
    is_repeated = len({(copy.domain, copy.label) for copy in same}) < len(same)
    found = {"across": len(domains) > 1, "labels": len(labels) > 1, "within": is_repeated}
    return [kind for kind in KINDS if found[kind]]
