"""The type in which a user gave the labels, so that a model can return them in that type.

Inside dgflow every class is a name, such as "1". The readers record the type of each label that
they see, and `common_label_type` then chooses one type for the dataset.
"""

import re
from collections.abc import Callable, Collection
from decimal import Decimal
from typing import Literal

LabelType = Literal["text", "integer", "float", "boolean"]

# pandas reads these as missing values, so they say nothing about the type of their column.
_MISSING_VALUE = re.compile(r"|-?nan|-?NaN|NA|N/A|n/a|#N/A|#NA|<NA>|NULL|null|None")
# A longer number may not fit into 64 bits.
_INTEGER = re.compile(r"[+-]?\d{1,18}", re.ASCII)
_FLOAT = re.compile(r"[+-]?(\d{1,18}(\.\d*)?|\.\d+)([eE][+-]?\d+)?", re.ASCII)

_PARSERS: dict[LabelType, Callable[[str], object]] = {
    "integer": int,
    "float": float,
    "boolean": str.casefold,
}


def declared_type(value: object) -> LabelType | None:
    """Return the type of a label from a file that stores types, or None if it is missing."""
    if value is None:
        return None
    if isinstance(value, bool):
        return "boolean"
    if isinstance(value, int):
        return "integer"
    if isinstance(value, float | Decimal):
        return "float"
    return "text"


def inferred_type(text: str) -> LabelType | None:
    """Return the type that pandas infers for a label in a text file, or None if it is missing."""
    if _MISSING_VALUE.fullmatch(text):
        return None
    if text.casefold() in ("true", "false"):
        return "boolean"
    if _INTEGER.fullmatch(text):
        return "integer"
    if _FLOAT.fullmatch(text):
        return "float"
    return "text"


def common_label_type(types_seen: Collection[LabelType], classes: Collection[str]) -> LabelType:
    """Return the type of a dataset's labels.

    Parameters
    ----------
    types_seen : collection of str
        The types of the labels in the files, including those of rows that were left out.
    classes : collection of str
        The names of the classes, after renaming.

    Returns
    -------
    str
        "text", unless every class can be converted to one other type without two of them becoming
        equal. `int(name)`, `float(name)` or `name.casefold() == "true"` then converts a class.
    """
    types: set[LabelType | None] = set(types_seen)
    if not types:
        return "text"
    types.update(inferred_type(name) for name in classes)
    if types == {"integer", "float"}:
        types = {"float"}

    for label_type, parse in _PARSERS.items():
        if types == {label_type} and len({parse(name) for name in classes}) == len(classes):
            return label_type
    return "text"
