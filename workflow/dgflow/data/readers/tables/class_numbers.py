"""Check that lists of images number their classes alike, judging by the folders in their paths."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

from dgflow.core.names import normalise_name, quoted
from dgflow.data.example import Example, Reading
from dgflow.data.readers.tables.source_file import SourceFile

# Beyond this many folders, as when each image has its own, further ones are not looked at.
MAX_FOLDERS = 100_000


class _Listing(NamedTuple):
    """One domain's rows in one file."""

    file: str
    domain: str


class _Entry(NamedTuple):
    """A folder as the list writes it, and the class number of an image in it."""

    folder: tuple[str, ...]
    number: str


Numbering = dict[tuple[str, str], int]
"""A numbering counts the images that have each pair of a folder's name and a class number."""


class ClassNumbers:
    """A tally of the class numbers that lists give the images of each folder."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._entries: dict[_Listing, Counter[_Entry]] = defaultdict(Counter)
        self._n_folders = 0

    def add(self, example: Example, source: SourceFile) -> None:
        """Include an example, if it is an image's path with a class number."""
        path = example.content
        if not isinstance(path, Path) or not example.label.isdecimal():
            return
        if not path.is_absolute():
            path = path.relative_to(source.subfolder)
        entry = _Entry(tuple(path.as_posix().split("/")[:-1]), example.label)
        file = (source.subfolder / source.path.name).as_posix()
        entries = self._entries[_Listing(file, example.domain)]
        if entry not in entries:
            if self._n_folders == MAX_FOLDERS:
                return
            self._n_folders += 1
        entries[entry] += 1

    def report(self) -> None:
        """Record a problem if the folders at some level are classes whose numbers vary."""
        reading = self._reading
        # A pass over only some of the domains cannot tell which numbering is the usual one.
        if reading.is_benchmark or reading.only_domains is not None:
            return
        depths = {len(entry.folder) for entries in self._entries.values() for entry in entries}
        for height in range(1, min(depths, default=0) + 1):
            numberings = {
                listing: _numbering(entries, height) for listing, entries in self._entries.items()
            }
            contradiction = _find_contradiction(numberings)
            if not contradiction:
                continue
            remedy = "Correct the class numbers in the list."
            if len(depths) == 1 and not reading.layout:
                layout = "*/" * (min(depths) - height) + "{label}/*"
                remedy = f"Take the classes from the folders with `layout: {quoted(layout)}`."
            message = f"the class numbers do not match the folders in the paths: {contradiction}"
            reading.add_overridable_error("class_numbers", message, remedy)
            return


def _numbering(entries: Counter[_Entry], height: int) -> Numbering:
    """Return the numbering of the folders that lie `height` levels above the images."""
    numbering: Counter[tuple[str, str]] = Counter()
    for entry, count in entries.items():
        numbering[entry.folder[-height], entry.number] += count
    return numbering


def _is_one_to_one(numbering: Numbering) -> bool:
    """Return whether there are several folders of several images, each with a number of its own."""
    folders = {folder for folder, _ in numbering}
    numbers = {number for _, number in numbering}
    has_several_each = sum(numbering.values()) >= 2 * len(folders)
    return len(folders) == len(numbers) == len(numbering) > 1 and has_several_each


def _find_contradiction(numberings: dict[_Listing, Numbering]) -> str:
    """Describe two uses of a folder or a number that disagree, or return "" if there are none.

    The folders are taken for classes if at least half of the listings number them one to one.
    """
    regular = [listing for listing, numbering in numberings.items() if _is_one_to_one(numbering)]
    if len(regular) < len(numberings) / 2:
        return ""

    first_use_of_folder: dict[str, tuple[str, str]] = {}
    first_use_of_number: dict[str, tuple[str, str]] = {}
    for listing in dict.fromkeys([*regular, *numberings]):
        numbering = numberings[listing]
        # Lists that have no folder in common may just name their classes in different words.
        shares_folders = any(normalise_name(name) in first_use_of_folder for name, _ in numbering)
        for folder, number in numbering:
            key = normalise_name(folder)
            use = f"'{folder}' is {number} in the domain '{listing.domain}' of {listing.file}"
            first_number, first_use = first_use_of_folder.get(key, (number, use))
            if first_number != number:
                return f"{first_use}, but {use}"
            if listing not in regular:
                continue
            first_use_of_folder.setdefault(key, (number, use))
            first_key, first_use = first_use_of_number.setdefault(number, (key, use))
            if first_key != key and shares_folders:
                return f"{first_use}, but {use}"
    return ""
