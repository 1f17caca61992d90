"""Gives a model's classes, which its file holds as text, the type that they had in the dataset."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

NO_CLASS = -1
"""The class index of an example that could not be labelled."""


def _parse_boolean(text: str) -> bool:
    return {"false": False, "true": True}[text.casefold()]


LABEL_PARSERS: dict[str, Callable[[str], object]] = {
    "text": str,
    "integer": int,
    "float": float,
    "boolean": _parse_boolean,
}
"""The function that converts a class's name, for each value of a model's `label_type`."""


def typed_classes(names: Sequence[str], label_type: str) -> NDArray[Any]:
    """Return the classes as an array of text, integers, floats or booleans."""
    parse = LABEL_PARSERS[label_type]
    return np.array([parse(name) for name in names])


def to_labels(y_pred: NDArray[np.intp], classes: NDArray[Any]) -> NDArray[Any]:
    """Return the class at each index.

    `NO_CLASS` becomes "" among text, and None among other types. Neither can equal a real class.
    """
    labels = classes[y_pred]
    is_unlabelled = y_pred == NO_CLASS
    if not is_unlabelled.any():
        return labels
    if classes.dtype.kind == "U":
        return np.where(is_unlabelled, "", labels)
    labels = labels.astype(object)
    labels[is_unlabelled] = None
    return labels
