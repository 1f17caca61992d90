"""Work out the domain and label of each image or text from its path, in a folder or an archive.

The user's `layout` says where in the path they are. Without one, a path is read as
`domain/class/file`, after leaving out three kinds of folder:

- the wrapper, which is the folders above the domains, such as an archive's top folder;
- splits, such as `train` and `test`;
- containers, such as a lone `images`.

The files are listed twice. The first pass takes a `FileInventory`, from which the structure is
worked out, and the second pass labels the files.
"""

import heapq
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeVar

from dgflow.core.errors import DgflowError
from dgflow.core.names import join_names, quoted
from dgflow.data.example import Example, Reading
from dgflow.data.images import is_image
from dgflow.data.readers.layout import (
    PATHS_SAMPLED,
    PathPattern,
    RoleValues,
    match_layout,
    suggest_layouts,
)
from dgflow.data.readers.skipped_files import SkippedFiles
from dgflow.data.readers.walking import PathParts, join_parts, printable
from dgflow.data.readers.words import CONTAINER_NAMES, common_prefix, strip_split_name

FileHandle = TypeVar("FileHandle")

# An example needs two levels of folder above it: its domain and its class.
LEVELS_NEEDED = 2
# Subfolders may be the true classes if each of their names occurs in this many classes on average.
MIN_SUBFOLDER_RECURRENCE = 1.5

_BATCH_NAME = re.compile(r"(batch|part|shard|chunk|fold|set|folder)[-_ .]?\d+", re.IGNORECASE)


class FileKind(NamedTuple):
    """A kind of file that can be an example, with a test of whether a file's name is of it."""

    description: str
    has_name: Callable[[str], bool]


IMAGES = FileKind("an image", is_image)


class LabelledFile(NamedTuple):
    """The domain, label, id and group that a file's path gives it."""

    domain: str
    label: str
    id: str
    group: str

    def to_example(self, content: Path | bytes) -> Example:
        """Return the example that has this image's file or bytes as its content."""
        return Example(self.domain, self.label, self.id, content, self.group)


@dataclass(frozen=True)
class FileInventory:
    """A summary of where a dataset's examples are, which stays small however many there are."""

    files_per_folder: Counter[PathParts]
    sampled_paths: list[PathParts]
    kind: FileKind

    @classmethod
    def from_files(cls, files: Iterable[PathParts], kind: FileKind = IMAGES) -> "FileInventory":
        """Take the inventory in one pass over a dataset's files."""
        files_per_folder: Counter[PathParts] = Counter()

        def count_and_yield() -> Iterator[PathParts]:
            for parts in files:
                if kind.has_name(parts[-1]):
                    files_per_folder[parts[:-1]] += 1
                    yield parts

        # The paths with the smallest hashes are a random sample that is the same on every run.
        sampled_paths = heapq.nsmallest(PATHS_SAMPLED, count_and_yield(), key=_hash_path)
        return cls(files_per_folder, sampled_paths, kind)

    @property
    def deep_folders(self) -> list[PathParts]:
        """Return the folders of examples that lie deep enough to have a domain and a class."""
        return [folder for folder in self.files_per_folder if len(folder) >= LEVELS_NEEDED]

    def layout_hint(self) -> str:
        """Return a sentence that offers layouts for these files, or "" if none fits."""
        return suggest_layouts([join_parts(parts) for parts in self.sampled_paths])


def _hash_path(parts: PathParts) -> int:
    return zlib.crc32(join_parts(parts).encode())


def label_files(
    files: Iterable[tuple[PathParts, FileHandle]], inventory: FileInventory, reading: Reading
) -> Iterator[tuple[LabelledFile, FileHandle]]:
    """Yield the files that are examples, and report the others as skipped.

    Parameters
    ----------
    files : iterable of (path parts, handle)
        Every file of the dataset. The handle is whatever the caller needs to load the file, and
        is passed through untouched.
    inventory : FileInventory
        The inventory of the same files.
    reading : Reading
        The dataset's options, and the place for messages.
    """
    reading.layout_hint = inventory.layout_hint
    if reading.layout:
        layout = PathPattern(reading.layout)
        _require_domain_and_label(layout)
        wrapper = _find_wrapper_with_layout(inventory, layout)
        values_by_folder = {}
        misplaced_reason = "outside the layout"
    else:
        layout = None
        wrapper = _find_wrapper(inventory, reading)
        values_by_folder = _label_folders(inventory, wrapper, reading)
        misplaced_reason = "not inside a domain's class folder"

    skipped_files = SkippedFiles(reading, inventory.kind.has_name)
    for parts, handle in files:
        is_in_wrapper = parts[: len(wrapper)] == wrapper
        path = join_parts(parts[len(wrapper) :] if is_in_wrapper else parts)
        if not inventory.kind.has_name(parts[-1]):
            skipped_files.skip(path, f"not {inventory.kind.description}")
            continue

        values = match_layout(path, layout, reading) if layout else values_by_folder.get(parts[:-1])
        if not values or not is_in_wrapper or _is_foreign_domain(values["domain"], reading):
            skipped_files.skip(path, misplaced_reason)
            continue

        skipped_files.use(path)
        domain = reading.domain(values["domain"])
        label = reading.name(values["label"])
        if reading.wants(domain, label, path):
            yield LabelledFile(domain, label, id=path, group=values.get("group", "")), handle
    skipped_files.report()


def _is_foreign_domain(name: str, reading: Reading) -> bool:
    """Return whether the dataset is a benchmark that has no domain of this name."""
    return bool(reading.domains) and not reading.known_domain(name)


def _require_domain_and_label(layout: PathPattern) -> None:
    """Raise an error unless the layout has the fields `{domain}` and `{label}`."""
    missing_fields = ["{" + role + "}" for role in ("domain", "label") if role not in layout.fields]
    if missing_fields:
        raise DgflowError(
            f"the layout {quoted(layout.pattern)} needs {join_names(missing_fields)}."
        )


def _find_wrapper_with_layout(inventory: FileInventory, layout: PathPattern) -> PathParts:
    """Return the folders above the point where the layout starts.

    A layout may start below any folder that holds all the examples, such as an archive's top
    folder. The highest start at which it finds several domains is taken.
    """
    shared_folders = common_prefix(folder for folder in inventory.files_per_folder if folder)
    for depth in range(len(shared_folders) + 1):
        domains = set()
        for parts in inventory.sampled_paths:
            matches = layout.matches(join_parts(parts[depth:]))
            if matches:
                domains.add(matches[0]["domain"])
        if len(domains) > 1:
            return shared_folders[:depth]
    return ()


def _find_wrapper(inventory: FileInventory, reading: Reading) -> PathParts:
    """Return the folders above the domains, for a dataset that has no layout."""
    folders = inventory.deep_folders
    if not folders:
        return ()

    if reading.domains:
        # A benchmark's domains are known by name.
        for folder in folders:
            for level, name in enumerate(folder[:-1]):
                if reading.known_domain(name):
                    return folder[:level]
        return ()

    files_per_depth: Counter[int] = Counter()
    for folder in folders:
        files_per_depth[len(folder)] += inventory.files_per_folder[folder]
    usual_depth, _ = files_per_depth.most_common(1)[0]
    return common_prefix(folders)[: usual_depth - LEVELS_NEEDED]


class _FolderTree:
    """The tree of folders below the wrapper, in which the domains are at level 0."""

    def __init__(self, folders: list[PathParts]) -> None:
        self.children: dict[PathParts, set[str]] = defaultdict(set)
        self._names_by_level: dict[int, set[str]] = defaultdict(set)
        for folder in folders:
            for level, name in enumerate(folder):
                self.children[folder[:level]].add(name)
                self._names_by_level[level].add(name)

    def has_container(self, parent: PathParts) -> bool:
        """Return whether a folder's only subfolder merely holds files, as `images` does."""
        children = self.children[parent]
        if not parent or len(children) != 1:
            return False
        (name,) = children
        is_same_everywhere = len(self._names_by_level[len(parent)]) == 1
        return is_same_everywhere or name.casefold() in CONTAINER_NAMES

    def has_splits(self, parent: PathParts) -> bool:
        """Return whether all of a folder's subfolders are splits, such as `train` and `test`."""
        return all(strip_split_name(name) == "" for name in self.children[parent])


def _label_folders(
    inventory: FileInventory, wrapper: PathParts, reading: Reading
) -> dict[PathParts, RoleValues]:
    """Return the domain and label of each folder of examples that has both.

    They are the first two names below the wrapper that are neither splits nor containers.
    """
    folders = [
        folder[len(wrapper) :]
        for folder in inventory.files_per_folder
        if folder[: len(wrapper)] == wrapper and len(folder) >= len(wrapper) + LEVELS_NEEDED
    ]
    tree = _FolderTree(folders)

    kept_levels_by_folder = {}
    parents_of_dropped_levels = set()
    for folder in folders:
        kept_levels: list[int] = []
        for level in range(len(folder)):
            parent = folder[:level]
            levels_left = len(folder) - level
            can_be_dropped = len(kept_levels) + levels_left > LEVELS_NEEDED
            if can_be_dropped and tree.has_container(parent):
                parents_of_dropped_levels.add(parent)
            elif can_be_dropped and tree.has_splits(parent):
                parents_of_dropped_levels.add(parent)
                _report_merged_splits(sorted(tree.children[parent]), reading)
            else:
                kept_levels.append(level)
        kept_levels_by_folder[folder] = kept_levels

    names_by_folder = {}
    for folder, kept_levels in kept_levels_by_folder.items():
        # A level that one path drops cannot be a domain or class in another. For example, where
        # there is `train/cup`, the images that lie directly in `test` have no class.
        if any(folder[:level] in parents_of_dropped_levels for level in kept_levels):
            continue
        names_by_folder[folder] = [printable(folder[level]) for level in kept_levels]

    _check_subfolders(list(names_by_folder.values()), reading)
    return {
        wrapper + folder: {"domain": names[0], "label": names[1]}
        for folder, names in names_by_folder.items()
    }


def _report_merged_splits(split_names: list[str], reading: Reading) -> None:
    """Note that these splits are merged, or record a problem if that would repeat files."""
    if len(split_names) < 2:
        return
    has_full_split = any(name.casefold() == "full" for name in split_names)
    if has_full_split and reading.duplicates != "drop":
        reading.problems.add(
            f"among the splits {join_names(split_names)}, 'full' usually repeats the images of "
            "the others",
            "To use each image only once, set `duplicates: drop`.",
        )
    else:
        reading.notes.add(
            f"the folders {join_names(split_names)} are merged, as dgflow makes its own splits"
        )


def _check_subfolders(folders: list[list[str]], reading: Reading) -> None:
    """Report the subfolders of classes, given each folder as `[domain, class, subfolder, ...]`.

    A subfolder counts as the class above it. But if the same subfolders recur in most classes,
    they may be the true classes, and the user has to say which is meant.
    """
    nested_folders = [names for names in folders if len(names) > LEVELS_NEEDED]
    if not nested_folders:
        return
    class_subfolder_pairs = {(names[1], names[2]) for names in nested_folders}
    subfolder_names = {subfolder for _, subfolder in class_subfolder_pairs}
    subject = f"subfolders, such as {'/'.join(nested_folders[0])},"

    could_be_classes = (
        len(subfolder_names) > 1
        and len(class_subfolder_pairs) >= MIN_SUBFOLDER_RECURRENCE * len(subfolder_names)
        and len(nested_folders) >= len(folders) / 2
    )
    if not could_be_classes:
        remedy = "If each subfolder is one patient or video, mark it as `{group}` in a `layout`."
        reading.notes.add(f"{subject} are merged into the class that contains them", remedy)
    elif all(_looks_like_batch(label, subfolder) for label, subfolder in class_subfolder_pairs):
        reading.notes.add(
            f"{subject} are merged into the class that contains them", reading.layout_hint()
        )
    else:
        remedy = reading.layout_hint() or (
            'Say which folders are the classes with `layout`, such as "{domain}/{label}/*".'
        )
        reading.problems.add(
            f"{subject} could be either the classes or subdivisions of the classes", remedy
        )


def _looks_like_batch(label: str, subfolder: str) -> bool:
    """Return whether a subfolder is named like `batch1`, which unlike `grade1` is no class.

    It may still be one if the folder above it is a bare number.
    """
    return _BATCH_NAME.fullmatch(subfolder) is not None and not label.isdigit()
