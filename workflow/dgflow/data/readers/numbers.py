"""Turns a row's cells into features, and tells each column's fault once."""

import re
import textwrap
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dgflow.core.limits import FEATURE_MAGNITUDE
from dgflow.core.names import quoted
from dgflow.data.example import Reading
from dgflow.data.images import is_image

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_TRUTHS = {"true": 1.0, "false": 0.0}


def number(value: object, decimal: str = ".") -> float:
    """NaN for anything that is none."""
    if not isinstance(value, str):
        try:
            return float(value)  # type: ignore[arg-type]
        except (TypeError, ValueError):
            return np.nan
    text = value.strip().replace("−", "-")
    if decimal == ",":
        text = "" if "." in text else text.replace(",", ".")
    return float(text) if _NUMBER.fullmatch(text) else _TRUTHS.get(text.casefold(), np.nan)


def as_list(value: object) -> list[Any] | None:
    """A cell's list, also as pandas writes one into a CSV."""
    if isinstance(value, str) and value.startswith("[") and value.endswith("]"):
        return value[1:-1].replace(",", " ").split()
    return value if isinstance(value, list) else None


def checked(
    numbers: NDArray[Any],
    reading: Reading,
    where: str,
    values: Sequence[Any] | NDArray[Any],
    names: Sequence[str] = (),
) -> NDArray[np.float32] | None:
    """The features, or None if one is not finite. `values` are the cells as they were written."""
    with np.errstate(over="ignore"):
        vector = numbers.astype(np.float32, copy=False)
    suspects = np.flatnonzero(~(np.abs(vector) < FEATURE_MAGNITUDE))
    for index in suspects if names else suspects[:1]:
        column, value = names[index] if names else "", values[index]
        place = f"{where}, column '{column}'" if names else f"{where}, column {index}"
        shown = "" if value is None else textwrap.shorten(str(value)[:200], 40, placeholder="…")
        if np.isfinite(vector[index]):
            fault = f"{place}: {shown} is so large that sums of squares overflow"
            remedy = "If it stands for a missing value, fill that in; else rescale the column."
            reading.doubt("huge_values", fault, remedy, topic=f"huge {column}")
        else:
            fault = f"'{shown}' is not a finite number" if shown else "the feature is empty"
            remedy = _remedy(column, value) if names else ""
            reading.problems.add(f"{place}: {fault}", remedy, topic=f"not finite {column}")
    return vector if np.isfinite(vector[suspects]).all() else None


def _remedy(column: str, value: object) -> str:
    tests: dict[str, Callable[[], object]] = {
        "features": lambda: as_list(value),
        "image": lambda: isinstance(value, dict | bytes),
        "path": lambda: is_image(str(value).strip()),
    }
    role = next((role for role, fits in tests.items() if fits()), None)
    first = f"Set `columns: {{{role}: {quoted(column)}}}`" if role else "Put numbers there"
    return f"{first}, or name the column in `ignore_columns`."
