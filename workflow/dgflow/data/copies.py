"""An index of a dataset's examples, which lists its duplicates and the groups that span domains."""

import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from dgflow.core.names import join_names
from dgflow.data.row_log import RowLog
from dgflow.data.rows import Rows

KINDS = {
    "across": "identical across domains, which leaks the held-out domain",
    "labels": "identical but with labels that conflict",
    "within": ("identical within a domain, which can leak its test examples"),
}
"""Each kind of duplicate has a description, which messages use."""

MAX_IDS_SHOWN = 3

_CREATE_TABLES = """
    CREATE TABLE examples (digest, domain, id, label, group_name, number);
    CREATE TABLE copies (digest PRIMARY KEY, copy_set);
"""
_INSERT_EXAMPLE = "INSERT INTO examples VALUES (?, ?, ?, ?, nullif(?, ''), ?)"
_INSERT_IDENTICAL = """
    INSERT OR IGNORE INTO copies
    SELECT digest, digest FROM examples WHERE digest NOT NULL GROUP BY digest HAVING count(*) > 1
"""
_SELECT_COPIES = "SELECT digest FROM copies"
_SELECT_DUPLICATES = """
    SELECT copy_set, domain, id, number, label, ifnull(group_name, ''), digest
    FROM examples JOIN copies USING (digest)
    ORDER BY copy_set, domain, id, number
"""
_SELECT_SIZES_BY_NAME = """
    SELECT ifnull(group_name, digest) AS name, domain, group_name NOT NULL, count(*)
    FROM examples GROUP BY name, domain ORDER BY name, domain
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
    group: str
    digest: str


class DuplicateIndex:
    """An index of examples by the hash of their content, in which duplicates can be looked up.

    All examples must be added before any is looked up. Of a table's rows, the index then keeps only
    those that may be linked.
    """

    def __init__(self) -> None:
        # SQLite keeps a database without a name in a temporary file, so memory use stays constant.
        self._database = sqlite3.connect("")
        self._database.executescript(_CREATE_TABLES)
        self._domain_sizes: Counter[str] = Counter()
        self._row_log: RowLog | None = None
        self._has_defined_sets = False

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
        row = (digest, domain, name, label, group, number)
        self._database.execute(_INSERT_EXAMPLE, row)

    def add_rows(self, rows: Rows) -> None:
        """Add a batch of a table's rows to the index."""
        if self._row_log is None:
            self._row_log = RowLog()
        self._row_log.add(rows)

    def define_sets(self, sets: Iterable[list[str]]) -> None:
        """Say which content hashes are copies of each other. By default, only equal ones are."""
        rows = ((digest, digests[0]) for digests in sets for digest in digests)
        self._database.executemany("INSERT INTO copies VALUES (?, ?)", rows)
        self._has_defined_sets = True

    def _query(self, query: str) -> sqlite3.Cursor:
        """Run a query, after moving the rows that may be linked from their log to the database."""
        if self._row_log is not None:
            copies = None
            if self._has_defined_sets:
                copies = [digest for (digest,) in self._database.execute(_SELECT_COPIES)]
            self._database.executemany(_INSERT_EXAMPLE, self._row_log.linked_rows(copies))
            self._row_log = None
        return self._database.execute(query)

    def sizes_by_name(self) -> Iterator[tuple[str, str, int, int]]:
        """Yield each name, a domain, whether the name is a group's, and its number of examples.

        An example's name is that of its group, or else the hash of its content. They are sorted.
        """
        return self._query(_SELECT_SIZES_BY_NAME)

    def groups_in_several_domains(self) -> list[str]:
        """Return the names of the groups that span domains."""
        return [name for (name,) in self._query(_SELECT_GROUPS_IN_SEVERAL_DOMAINS)]

    def sets(self) -> Iterator[list[Duplicate]]:
        """Yield each set of two or more examples that have the same content."""
        if not self._has_defined_sets:
            self._query(_INSERT_IDENTICAL)
        rows = self._query(_SELECT_DUPLICATES)
        for _, matches in groupby(rows, key=itemgetter(0)):
            yield [Duplicate(*fields) for _, *fields in matches]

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
                    f"{counts[kind]:,} examples are {description} ({ids}, for example). To leave "
                    "the copies out, set `duplicates: drop`."
                )

        if groups := self.groups_in_several_domains():
            warnings.append(
                "these groups span several domains, which leaks the held-out domain: "
                f"{join_names(groups)}"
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
