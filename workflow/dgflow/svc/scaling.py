"""Whether a table's columns must be put on one scale before a model can learn from them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# Networks' embeddings stay well within these, and measurements in their own units seldom do.
WIDEST_RATIO = 20
USUAL_DEVIATIONS = 0.02, 5


def column_moments(
    x: NDArray[np.float32], rows: NDArray[np.bool_]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The mean and s.d. over these rows, without a copy of them all."""
    blocks = np.array_split(np.flatnonzero(rows), 1 + len(x) // 4096)
    mean = np.sum([x[block].sum(axis=0, dtype=np.float64) for block in blocks], 0) / rows.sum()
    squares = np.sum([np.square(x[block] - mean).sum(axis=0) for block in blocks], 0)
    return mean, np.sqrt(squares / rows.sum())


def needs_scaling(mean: NDArray[np.float64], deviation: NDArray[np.float64]) -> bool:
    """Whether the largest column dwarfs the smaller ones, or all are huge or tiny."""
    varying = deviation[deviation > 0]
    if not len(varying):
        return False
    # Not the very smallest, since an embedding may have a few idle units.
    small, typical = np.quantile(varying, [0.05, 0.5], method="lower")
    low, high = USUAL_DEVIATIONS
    return bool(np.hypot(mean, deviation).max() > WIDEST_RATIO * small or not low < typical < high)


def normalise(x: NDArray[np.float32], train: NDArray[np.bool_], how: str) -> str:
    """Scales `x` in place, by its training rows alone. Returns what `auto` came to."""
    if how in ("auto", "standard"):
        mean, deviation = column_moments(x, train)
        if how == "auto" and not needs_scaling(mean, deviation):
            return "none"
        x -= mean
        x /= np.where(deviation > 0, deviation, 1)
        return "standard"
    if how == "l2":
        unit_rows(x)
    return how


def unit_rows(x: NDArray[Any]) -> NDArray[Any]:
    """Scales each row to length 1, in place; rows of zeros stay as they are."""
    lengths = np.sqrt(np.vecdot(x, x))[:, None]
    return np.divide(x, lengths, out=x, where=lengths > 0)
