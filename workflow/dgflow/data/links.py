"""Find the examples that are linked, so that no model is scored on what it was trained on.

Examples are *linked* if they are copies of each other or belong to one group, directly or through
other examples. Planning finds the links, an index stores them, and `Dataset` keeps them apart.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from dgflow.core.digest import digest
from dgflow.core.names import join_names
from dgflow.data.copies import MAX_IDS_SHOWN, DuplicateIndex, kinds_of
from dgflow.data.example import Example, Reading, content_digest
from dgflow.data.readers import base_folder, read_examples
from dgflow.data.rows import Rows


@dataclass(frozen=True, order=True)
class Member:
    """A member stands for the examples of a linked set that have one domain and one name.

    The `name` is their group's if `is_group` is true, and otherwise the hash of their content.
    """

    name: str
    domain: str
    is_group: bool
    size: int


LinkedSet = list[Member]


class LinkFinder:
    """This is given each example of a dataset, and then finds the links among them.

    A dataset with `duplicates: allow`, such as a built-in benchmark, has no links. Its identical
    examples and shared groups are only warned of.

    Attributes
    ----------
    index : DuplicateIndex
        The examples. After `find`, its sets are the sets of copies.
    """

    def __init__(self, files: Sequence[Path], reading: Reading) -> None:
        self.index = DuplicateIndex()
        self._search = None
        if reading.duplicates != "allow":
            # This imports SciPy, which is slow and which planning needs only after data changes.
            from dgflow.data.similar.search import CopySearch

            self._search = CopySearch(
                read_again=lambda: (
                    item
                    for item in read_examples(files, Reading.of(reading))
                    if isinstance(item, Example)
                ),
                folder=base_folder(files),
                pixel_range=reading.pixel_range,
            )

    def add(self, example: Example, content: bytes) -> None:
        """Add an example, given its content as bytes."""
        content_hash = content_digest(content) if content else None
        self.index.add(content_hash, example.domain, example.label, example.id, example.group)
        if self._search and content_hash:
            self._search.add(example, content, content_hash)

    def add_rows(self, rows: Rows) -> None:
        """Add a batch of a table's rows."""
        for example in rows.examples():
            self.add(example, example.load(Path()))

    def find(self) -> tuple[list[LinkedSet], list[str]]:
        """Return the linked sets, and the messages that tell the user about them."""
        if self._search is None:
            return [], self.index.warnings()
        self.index.define_sets(self._search.sets())
        links = self._linked_sets()
        return links, self._describe(links) if links else []

    def _linked_sets(self) -> list[LinkedSet]:
        """Join the sets of copies and the groups wherever they have an example in common."""
        from scipy.cluster.hierarchy import DisjointSet

        names = DisjointSet(self.index.groups_in_several_domains())
        for copies in self.index.sets():
            first, *others = [copy.group or copy.digest for copy in copies]
            names.add(first)
            for name in others:
                names.add(name)
                names.merge(first, name)

        members_by_root: dict[str, LinkedSet] = {}
        for name, domain, is_group, size in self.index.sizes_by_name():
            if name in names:
                member = Member(name, domain, bool(is_group), size)
                members_by_root.setdefault(names[name], []).append(member)
        return sorted(sorted(members) for members in members_by_root.values() if _can_leak(members))

    def _describe(self, links: list[LinkedSet]) -> list[str]:
        """Return one message on the links, and another if copies have different labels."""
        sample_ids: dict[str, str] = {}
        for copies in self.index.sets():
            ids = join_names([copy.id for copy in copies], MAX_IDS_SHOWN)
            for kind in ("any", *kinds_of(copies)):
                sample_ids.setdefault(kind, ids)

        reasons = []
        if sample_ids:
            reasons.append(f"copies of each other (such as {sample_ids['any']})")
        if groups := self.index.groups_in_several_domains():
            reasons.append(f"groups that span domains ({join_names(groups, MAX_IDS_SHOWN)})")
        n_linked = sum(member.size for members in links for member in members)
        messages = [
            f"{n_linked:,} examples are linked as {' or as '.join(reasons)}. All are still "
            "tested on, but never by a model that was trained on a linked example."
        ]
        if "labels" in sample_ids:
            messages.append(
                f"some copies have labels that conflict, such as {sample_ids['labels']}"
            )
        return messages


def names_among(links: Sequence[LinkedSet], domains: Collection[str]) -> list[list[str]]:
    """Return the names in each set that still links examples if only these domains are used."""
    wanted = set(domains)
    names = []
    for members in links:
        present = [member for member in members if member.domain in wanted]
        if _can_leak(present):
            names.append(sorted({member.name for member in present}))
    return sorted(names)


def links_digest(links: Sequence[LinkedSet], domains: Collection[str]) -> str:
    """Return a hash of the links among these domains, or "" if there are none."""
    names = names_among(links, domains)
    return digest(names) if names else ""


def count_shared(links: Sequence[LinkedSet]) -> Counter[str]:
    """Return how many of each domain's examples are linked to another domain."""
    counts: Counter[str] = Counter()
    for members in links:
        if len({member.domain for member in members}) > 1:
            for member in members:
                counts[member.domain] += member.size
    return counts


def _can_leak(members: LinkedSet) -> bool:
    """Return False for one example, and for one group in one domain, which no split divides."""
    return len(members) > 1 or any(member.size > 1 and not member.is_group for member in members)
