"""Works out the layouts that would make sense of some paths, to offer in a message."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from pathlib import PurePosixPath

from dgflow.core.names import listed, natural_order, quoted
from dgflow.data.images import is_image
from dgflow.data.readers.layout import PathPattern
from dgflow.data.readers.passed_over import LARGE_SHARE
from dgflow.data.readers.words import CONTAINER_NAMES, split_names_among

MOST_OFFERED = 3
DEEPEST = 8


def layout_hint(paths: Sequence[str]) -> str:
    """A sentence, or nothing if no layout fits."""
    depths = Counter(path.count("/") for path in paths).most_common(1)
    if not depths or depths[0][0] > DEEPEST:
        return ""
    usual = [path for path in paths if path.count("/") == depths[0][0]]
    # Beside a folder `images`, others hold masks and the like.
    usual = [p for p in usual if CONTAINER_NAMES.intersection(p.casefold().split("/"))] or usual
    offers: dict[object, str] = {}
    for pattern in sorted(
        _patterns(usual), key=lambda each: (_count_partial_names(each), len(each))
    ):
        if len(offers) < MOST_OFFERED and (found := _names_under(PathPattern(pattern), usual)):
            domains, classes = (listed(sorted(names, key=natural_order), 3) for names in found)
            offer = (
                f"`layout: {quoted(pattern)}` for the domains {domains} and the classes {classes}"
            )
            offers.setdefault(found, offer)
    leaves_many = len(paths) - len(usual) > LARGE_SHARE * len(paths)
    rest = " The other files then need `accept: [passed_over]`." if leaves_many else ""
    return f"Set {'; or '.join(offers.values())}.{rest}" if offers else ""


def _count_partial_names(pattern: str) -> int:
    return sum("{" in name and name not in ("{domain}", "{label}") for name in pattern.split("/"))


def _patterns(paths: Sequence[str]) -> Iterator[str]:
    levels = [set(names) for names in zip(*(path.split("/") for path in paths), strict=True)]
    suffixes = {PurePosixPath(name).suffix for name in levels[-1]}
    suffix = suffixes.pop() if len(suffixes) == 1 else ".*"
    plain = [min(names) if len(names) == 1 and min(names).isalnum() else "*" for names in levels]
    plain[-1] = "*" if is_image(suffix) or suffix == ".*" else f"*{suffix}"
    slots = []
    for level, names in enumerate(levels):
        is_file = level == len(levels) - 1
        stems = [PurePosixPath(name).stem if is_file else name for name in names]
        marks = [mark for mark in "_-. " if all(mark in stem for stem in stems)]
        forms = ["%"] * (not is_file) + [f for m in marks for f in (f"%{m}*", f"*{m}%")]
        slots += [(level, form + suffix * is_file) for form in forms]
        for both in (mark.join(["{domain}", "{label}", "*"]) for mark in marks):
            yield "/".join([*plain[:level], both + suffix * is_file, *plain[level + 1 :]])
    for (first, domain), (second, label) in combinations(slots, 2):
        if first != second:
            chosen = {first: domain.replace("%", "{domain}"), second: label.replace("%", "{label}")}
            yield "/".join(chosen.get(level, name) for level, name in enumerate(plain))


def _names_under(
    layout: PathPattern, paths: Sequence[str]
) -> tuple[frozenset[str], frozenset[str]] | None:
    """The domains and the classes, if those make sense."""
    homes = defaultdict(set)
    for path in paths:
        if not (readings := layout.readings(path)):
            return None
        homes[readings[0]["label"]].add(readings[0]["domain"])
    domains, classes = frozenset().union(*homes.values()), frozenset(homes)
    shared = [own for own in homes.values() if len(own) > 1]
    is_sound = len(classes) > 1 and 2 * len(shared) > len(classes) and 2 * len(classes) < len(paths)
    is_sound = is_sound and domains == set().union(*shared)
    has_splits = split_names_among(domains) or split_names_among(classes)
    return (domains, classes) if is_sound and not has_splits else None
