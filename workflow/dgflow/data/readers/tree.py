"""Reads domains and classes from the paths of images, whether in a folder or in an archive."""

import heapq
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from dgflow.core.errors import DgflowError
from dgflow.core.names import listed, quoted, tidy
from dgflow.data.example import Reading
from dgflow.data.images import is_image
from dgflow.data.readers.layout import PathPattern
from dgflow.data.readers.layout_hints import layout_hint
from dgflow.data.readers.passed_over import PassedOver
from dgflow.data.readers.words import CONTAINER_NAMES, common_start, printable, without_split

Parts = tuple[str, ...]
Names = dict[str, str]
T = TypeVar("T")

PATHS_SAMPLED = 600


class Place(NamedTuple):
    domain: str
    label: str
    id: str
    group: str


@dataclass(frozen=True)
class Census:
    """Where the images are."""

    folders: Counter[Parts]
    sample: list[Parts]

    @classmethod
    def of(cls, files: Iterable[Parts]) -> "Census":
        folders: Counter[Parts] = Counter()

        def images() -> Iterator[Parts]:
            for parts in (each for each in files if is_image(each[-1])):
                folders[parts[:-1]] += 1
                yield parts

        by_chance = heapq.nsmallest(
            PATHS_SAMPLED, images(), key=lambda parts: zlib.crc32(joined(parts).encode())
        )
        return cls(folders, by_chance)

    @property
    def could_be_domains_and_classes(self) -> bool:
        return sum(len(folder) > 1 for folder in self.folders) > 1

    def layout_hint(self) -> str:
        return layout_hint(list(map(joined, self.sample)))


def joined(parts: Parts) -> str:
    return tidy(printable("/".join(parts)))


def placed(
    files: Iterable[tuple[Parts, T]], census: Census, reading: Reading
) -> Iterator[tuple[Place, T]]:
    """Those of the files that are examples. The others are accounted for."""
    reading.layout_hint = census.layout_hint
    layout, passed = PathPattern(reading.layout) if reading.layout else None, PassedOver(reading)
    wrapper = _wrapper_for(layout, census) if layout else _wrapper(census, reading)
    by_folder = {} if layout else _names_by_folder(census, wrapper, reading)
    misplaced = "outside the layout" if layout else "not inside a domain's class folder"
    for parts, handle in files:
        is_inside = parts[: len(wrapper)] == wrapper
        path = joined(parts[len(wrapper) :] if is_inside else parts)
        if not is_image(parts[-1]):
            passed.skip(path, "not an image")
            continue
        names = names_in(path, layout, reading) if layout else by_folder.get(parts[:-1])
        if not (names and is_inside) or (
            reading.domains and not reading.known_domain(names["domain"])
        ):
            passed.skip(path, misplaced)
            continue
        passed.take(path)
        domain, label = reading.domain(names["domain"]), reading.name(names["label"])
        if reading.wants(domain, label, path):
            yield Place(domain, label, path, names.get("group", "")), handle
    passed.judge()


def names_in(path: str, layout: PathPattern, reading: Reading) -> Names | None:
    readings = layout.readings(path)
    if len(readings) > 1:
        first, other = (listed(list(each.values())) for each in readings)
        fault = f"{path} is read as {first}, but could be {other}"
        reading.warnings.add(fault, "Spell out more of the `layout`.", topic="two readings")
    return readings[0] if readings else None


def _wrapper_for(layout: PathPattern, census: Census) -> Parts:
    """A layout may start at any of the folders that hold everything, as an archive's top one."""
    if missing := [f"{{{role}}}" for role in ("domain", "label") if role not in layout.fields]:
        raise DgflowError(f"the layout {quoted(layout.pattern)} needs {listed(missing)}.")
    shared = common_start(filter(None, census.folders))
    for depth in range(len(shared) + 1):
        found = (layout.readings(joined(parts[depth:])) for parts in census.sample)
        if len({readings[0]["domain"] for readings in found if readings}) > 1:
            return shared[:depth]
    return ()


def _wrapper(census: Census, reading: Reading) -> Parts:
    """The folders, if any, that stand above the domains."""
    deep = {folder: count for folder, count in census.folders.items() if len(folder) > 1}
    if reading.domains:
        above = (f[:i] for f in deep for i, name in enumerate(f[:-1]) if reading.known_domain(name))
        return next(above, ())
    depths: Counter[int] = Counter()
    for folder, count in deep.items():
        depths[len(folder)] += count
    return common_start(deep)[: depths.most_common(1)[0][0] - 2] if deep else ()


def _names_by_folder(census: Census, wrapper: Parts, reading: Reading) -> dict[Parts, Names]:
    """The first two folders of each path, less those of splits and those that only contain."""
    start = len(wrapper)
    folders = [f for f in census.folders if f[:start] == wrapper and len(f) >= start + 2]
    children, at_level = defaultdict(set), defaultdict(set)
    for folder, level in ((f, level) for f in folders for level in range(start, len(f))):
        children[folder[:level]].add(folder[level])
        at_level[level].add(folder[level])

    def says_nothing(above: Parts) -> bool:
        own = children[above]
        only_contains = len(at_level[len(above)]) == 1 or min(own).casefold() in CONTAINER_NAMES
        if len(own) == 1 and len(above) > start and only_contains:
            return True
        if any(map(without_split, own)):
            return False
        _note_splits(sorted(own), reading)
        return True

    telling, skipped = {}, set()
    for folder in folders:
        levels = list[int]()
        for level in range(start, len(folder)):
            is_needed = len(levels) + len(folder) - level <= 2
            if is_needed or not says_nothing(folder[:level]):
                levels.append(level)
            else:
                skipped.add(folder[:level])
        telling[folder] = levels
    # Beside train/cup, the images that lie directly in test have no class.
    named = {
        folder: [printable(folder[level]) for level in levels]
        for folder, levels in telling.items()
        if not any(folder[:level] in skipped for level in levels)
    }
    _judge_subfolders(list(named.values()), reading)
    return {folder: {"domain": own[0], "label": own[1]} for folder, own in named.items()}


def _note_splits(names: list[str], reading: Reading) -> None:
    if len(names) > 1 and "full" in map(str.casefold, names) and reading.duplicates != "drop":
        reading.problems.add(
            f"among the splits {listed(names)}, 'full' usually repeats others",
            "Take each image once with `duplicates: drop`.",
        )
    elif len(names) > 1:
        reading.notes.add(f"the folders {listed(names)} are merged, as dgflow makes its own splits")


def _judge_subfolders(folders: list[list[str]], reading: Reading) -> None:
    """They count as their class, unless they recur in each as classes would."""
    deep = [names for names in folders if len(names) > 2]
    pairs, inner = {(names[1], names[2]) for names in deep}, {names[2] for names in deep}
    if not deep:
        return
    example = f"subfolders, such as {'/'.join(deep[0])},"
    if len(inner) < 2 or len(pairs) < 1.5 * len(inner) or 2 * len(deep) < len(folders):
        reading.notes.add(f"{example} count as their class")
    # Names such as batch1 are seldom classes, unless the folders above are mere numbers.
    elif all(n[-1].isdigit() and not n.isdigit() and not c.isdigit() for c, n in pairs):
        reading.warnings.add(f"{example} count as their class", reading.layout_hint())
    else:
        remedy = reading.layout_hint() or 'Say which with `layout`, as "{domain}/{label}/*".'
        reading.problems.add(f"{example} could be the classes, or could lie within them", remedy)
