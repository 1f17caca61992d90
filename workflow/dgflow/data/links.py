"""Find the examples that are linked, so that no model is scored on what it was trained on.

Examples are *linked* if they are copies of each other or belong to one group, directly or through
other examples. Planning finds the links, an index stores them, and `Dataset` keeps them apart.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from dgflow.core.digest import digest
from dgflow.core.names import join_names
from dgflow.data.copies import MAX_IDS_SHOWN, DuplicateIndex, kinds_of
from dgflow.data.example import Example, Reading, content_digest
from dgflow.data.readers import base_folder, read_examples
from dgflow.data.rows import Rows
from dgflow.data.similar.row_search import RowSearch
from dgflow.data.similar.text_search import TextSearch

if TYPE_CHECKING:
    from dgflow.data.similar.picture_search import PictureSearch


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
        self._files = files
        self._reading = reading
        self._looks_for_links = reading.duplicates != "allow"
        self._rows = RowSearch()
        self._texts = TextSearch()
        self._pictures: PictureSearch | None = None

    def add(self, example: Example, content: bytes) -> None:
        """Add a picture, given its content as bytes."""
        content_hash = content_digest(content) if content else None
        self.index.add(content_hash, example.domain, example.label, example.id, example.group)
        if not (self._looks_for_links and content_hash):
            return
        if self._pictures is None:
            # This imports SciPy, which is slow and which planning needs only after data changes.
            from dgflow.data.similar.picture_search import PictureSearch

            folder = base_folder(self._files)
            self._pictures = PictureSearch(self._read_pictures, folder, self._reading.pixel_range)
        self._pictures.add(content, content_hash)

    def add_rows(self, rows: Rows) -> None:
        """Add a batch of a table's rows."""
        self.index.add_rows(rows)
        if self._looks_for_links:
            self._rows.add(rows)
            self._texts.add(rows)

    def find(self) -> tuple[list[LinkedSet], list[str]]:
        """Return the linked sets, and the messages that tell the user about them."""
        if not self._looks_for_links:
            return [], self.index.warnings()
        copies = self._rows.sets(self._reading.feature_columns)
        if self._reading.text_columns:
            copies = self._texts.sets(copied_cells=copies)
        if self._pictures is not None:
            copies += self._pictures.sets()
        self.index.define_sets(copies)
        groups = self.index.groups_in_several_domains()
        links = self._linked_sets(groups) if copies or groups else []
        return links, self._describe(links, groups) if links else []

    def _read_pictures(self) -> Iterator[Example]:
        """Read the dataset's pictures once more."""
        for item in read_examples(self._files, Reading.of(self._reading)):
            if isinstance(item, Example):
                yield item

    def _linked_sets(self, groups: list[str]) -> list[LinkedSet]:
        """Join the sets of copies and the groups wherever they have an example in common."""
        parents = {group: group for group in groups}
        for copies in self.index.sets():
            roots = [_root(copy.group or copy.digest, parents) for copy in copies]
            parents.update(dict.fromkeys(roots, roots[0]))

        members_by_root: dict[str, LinkedSet] = {}
        for name, domain, is_group, size in self.index.sizes_by_name():
            if name in parents:
                member = Member(name, domain, bool(is_group), size)
                members_by_root.setdefault(_root(name, parents), []).append(member)
        # The members came in sorted order, and so did the first member of each set.
        return [members for members in members_by_root.values() if _can_leak(members)]

    def _describe(self, links: list[LinkedSet], groups: list[str]) -> list[str]:
        """Return one message on the links, and another if copies have different labels."""
        sample_ids: dict[str, str] = {}
        for copies in self.index.sets():
            ids = join_names([copy.id for copy in copies], MAX_IDS_SHOWN)
            for kind in ("any", *kinds_of(copies)):
                sample_ids.setdefault(kind, ids)

        reasons = []
        if sample_ids:
            reasons.append(f"copies of each other (such as {sample_ids['any']})")
        if groups:
            reasons.append(
                f"members of groups that span domains ({join_names(groups, MAX_IDS_SHOWN)})"
            )
        n_linked = sum(member.size for members in links for member in members)
        messages = [
            f"{n_linked:,} examples are {' or '.join(reasons)}. To prevent a leak, a model is "
            "never tested on an example whose copy or group it was trained on."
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


def _root(name: str, parents: dict[str, str]) -> str:
    """Return the name that stands for a whole set, in a union-find forest. A new name is added.

    SciPy's `DisjointSet` does the same, but takes longer to import than a table does to check.
    """
    while parents.setdefault(name, name) != name:
        parents[name] = parents[parents[name]]
        name = parents[name]
    return name


def _can_leak(members: LinkedSet) -> bool:
    """Return False for one example, and for one group in one domain, which no split divides."""
    return len(members) > 1 or any(member.size > 1 and not member.is_group for member in members)
