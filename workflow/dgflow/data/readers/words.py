"""Recognize the words in a path that name neither a domain nor a class, such as `train`."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

# A folder with one of these names only holds files, and says nothing about them.
CONTAINER_NAMES = {"images", "image", "imgs", "img", "data"}

_SPLIT_NAME = re.compile(
    r"""
    (^|[-_ .])                                # It starts at a word boundary,
    (train(ing|val)?|test(ing)?|val(id|idation)?|crossval|dev|eval|full)
    ([-_ ]?(images|imgs|set|data|split))?     # may go on as in "train_images" or "testset",
    (?=$|[-_ .])                              # and ends at a word boundary.
    """,
    re.IGNORECASE | re.VERBOSE,
)


def strip_split_name(name: str) -> str:
    """Remove the name of a split: "north_train" becomes "north", and "train_images" becomes ""."""
    remainder = _SPLIT_NAME.sub("", name)
    if remainder == name:
        return name
    return remainder.strip("-_ .")


def split_names_among(names: Iterable[str]) -> list[str]:
    """Return the names that differ from another only by a split, such as "a_train" and "a_test".

    A lone "train" is not returned, because it may well be the vehicle.
    """
    names_by_remainder = defaultdict(list)
    for name in names:
        remainder = strip_split_name(name)
        if remainder != name:
            names_by_remainder[remainder].append(name)

    split_names = []
    for similar_names in names_by_remainder.values():
        if len(similar_names) > 1:
            split_names.extend(similar_names)
    return split_names


def common_prefix(sequences: Iterable[Sequence[str]]) -> tuple[str, ...]:
    """Return the words that all the sequences start with."""
    prefix = []
    for words in zip(*sequences, strict=False):
        if len(set(words)) > 1:
            break
        prefix.append(words[0])
    return tuple(prefix)
