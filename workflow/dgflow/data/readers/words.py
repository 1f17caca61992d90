"""The words in paths that name neither a domain nor a class."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import takewhile

SYSTEM_NAMES = {"__macosx", "__pycache__", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin"}
CONTAINER_NAMES = {"images", "image", "imgs", "img", "data"}
_SPLIT = re.compile(
    r"(^|[-_ .])(train(ing|val)?|test(ing)?|val(id|idation)?|crossval|dev|eval|full)"
    r"([-_ ]?(images|imgs|set|data|split))?(?=$|[-_ .])",
    re.IGNORECASE,
)


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name.casefold() in SYSTEM_NAMES


def without_split(name: str) -> str:
    """`north` for `north_train`, and nothing for `train_images`."""
    bare = _SPLIT.sub("", name)
    return name if bare == name else bare.strip("-_ .")


def split_names_among(names: Iterable[str]) -> list[str]:
    """Those that differ only by a split's name. One `train` alone may well be the vehicle."""
    alike = defaultdict(list)
    for name in names:
        if (bare := without_split(name)) != name:
            alike[bare].append(name)
    return [name for group in alike.values() if len(group) > 1 for name in group]


def common_start(sequences: Iterable[Sequence[str]]) -> tuple[str, ...]:
    same = takewhile(lambda words: len(set(words)) == 1, zip(*sequences, strict=False))
    return tuple(words[0] for words in same)


def printable(name: str) -> str:
    """Escapes the bytes of a file name that are not UTF-8."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")
