"""Whether a table's columns must be put on one scale before a model can learn from them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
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


@dataclass(frozen=True)
class Scaling:
    kind: str = "none"
    moments: Mapping[str, NDArray[np.float64]] = field(default_factory=dict)
    """For `standard`, each column's `centre` and `scale`."""

    def apply(self, x: NDArray[np.float32]) -> NDArray[np.float32]:
        """In place."""
        if self.kind == "standard":
            x -= self.moments["centre"]
            x /= self.moments["scale"]
        return unit_rows(x) if self.kind == "l2" else x


def normalise(x: NDArray[np.float32], train: NDArray[np.bool_], how: str) -> Scaling:
    """Scales `x` in place, by its training rows alone."""
    scaling = Scaling("l2" if how == "l2" else "none")
    if how in ("auto", "standard"):
        mean, deviation = column_moments(x, train)
        if how == "standard" or needs_scaling(mean, deviation):
            scale = np.where(deviation > 0, deviation, 1)
            scaling = Scaling("standard", {"centre": mean, "scale": scale})
    scaling.apply(x)
    return scaling


def unit_rows(x: NDArray[Any]) -> NDArray[Any]:
    """Scales each row to length 1, in place; rows of zeros stay as they are."""
    lengths = np.sqrt(np.vecdot(x, x))[:, None]
    return np.divide(x, lengths, out=x, where=lengths > 0)
