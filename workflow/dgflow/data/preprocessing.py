"""Preprocessing of features, which is fitted on a split's training rows and saved in the model.

At present that is scaling: each column is standardised, or each row is scaled to length 1.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from dgflow.core.errors import DgflowError

FeatureMatrix = NDArray[np.float32]
Mask = NDArray[np.bool_]

# Networks' embeddings stay well within these limits. Measurements in their own units seldom do.
WIDEST_RATIO_OF_COLUMNS = 20
SMALLEST_USUAL_DEVIATION = 0.02
LARGEST_USUAL_DEVIATION = 5
# This is in standard deviations. A head learns little from columns that lie further from zero.
LARGEST_USUAL_MEAN = 3

ROWS_PER_BLOCK = 4096
ARRAY_NAMES = ("centre", "scale")


@dataclass(frozen=True)
class Preprocessing:
    """A fitted transformation of features.

    Attributes
    ----------
    kind : {"none", "l2", "standard"}
    arrays : mapping
        What was fitted, as it is stored in a run or a model: each column's `centre` and `scale`
        if features are standardised, and otherwise nothing.
    """

    kind: str = "none"
    arrays: Mapping[str, NDArray[np.float64]] = field(default_factory=dict)

    @classmethod
    def fit(cls, features: FeatureMatrix, is_training_row: Mask, normalise: str) -> Self:
        """Fit the preprocessing on the training rows alone.

        Parameters
        ----------
        features : array of shape (examples, features)
        is_training_row : boolean array of shape (examples,)
        normalise : {"auto", "auto_off_centre", "none", "l2", "standard"}
            With "auto", features are standardised only if their scales or means call for it.
            "auto_off_centre" does the same, and differs only in the key of its job.
        """
        if normalise in ("none", "l2"):
            return cls(normalise)
        mean, deviation = column_moments(features, is_training_row)
        needs_scaling = _has_unusual_scales(mean, deviation) or _is_off_centre(mean, deviation)
        if normalise != "standard" and not needs_scaling:
            return cls("none")
        return cls("standard", {"centre": mean, "scale": np.where(deviation > 0, deviation, 1)})

    @classmethod
    def from_arrays(cls, kind: str, arrays: Mapping[str, NDArray[Any]]) -> Self:
        """Restore the preprocessing from a model's arrays, among which are its own."""
        return cls(kind, {name: arrays[name] for name in ARRAY_NAMES if name in arrays})

    def transform(self, features: FeatureMatrix) -> FeatureMatrix:
        """Transform the features in place, to save memory, and return them."""
        # The study `linear` folds its standardising into its coefficients, and has no arrays.
        if self.kind == "standard" and self.arrays:
            features -= self.arrays["centre"]
            features /= self.arrays["scale"]
        if self.kind == "l2":
            normalise_rows(features)
        return features

    def transform_dataset(self, features: FeatureMatrix) -> FeatureMatrix:
        """Transform all of a dataset's features in place, or raise an error if one overflows."""
        with np.errstate(over="ignore"):
            features = self.transform(features)
        largest = np.maximum(features.max(axis=0), -features.min(axis=0))
        if np.isinf(largest).any():
            raise DgflowError(
                f"feature {largest.argmax() + 1} has a value that overflows when it is "
                "standardised. If that stands for a missing value, fill it in; else rescale it."
            )
        return features


def column_moments(
    features: FeatureMatrix, is_included: Mask
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return each column's mean and standard deviation over some rows, without copying them all."""
    rows = np.flatnonzero(is_included)
    blocks = np.array_split(rows, 1 + len(features) // ROWS_PER_BLOCK)
    sums = [features[block].sum(axis=0, dtype=np.float64) for block in blocks]
    mean = np.sum(sums, axis=0) / len(rows)
    squares = [np.square(features[block] - mean).sum(axis=0) for block in blocks]
    return mean, np.sqrt(np.sum(squares, axis=0) / len(rows))


def normalise_rows(features: NDArray[Any]) -> NDArray[Any]:
    """Scale each row to length 1 in place, and return the array. Rows of zeros stay as they are."""
    with np.errstate(over="ignore"):
        lengths = np.sqrt(np.vecdot(features, features))[:, None]
    # A row whose squares overflow would become zeros, so it is shrunk first.
    for row in np.flatnonzero(np.isinf(lengths)):
        features[row] /= np.abs(features[row]).max()
        lengths[row] = np.linalg.norm(features[row])
    return np.divide(features, lengths, out=features, where=lengths > 0)


def is_only_off_centre(features: FeatureMatrix) -> bool:
    """Return whether these rows call for standardising by their means, and not by their scales."""
    mean, deviation = column_moments(features, np.ones(len(features), dtype=bool))
    return _is_off_centre(mean, deviation) and not _has_unusual_scales(mean, deviation)


def _is_off_centre(mean: NDArray[np.float64], deviation: NDArray[np.float64]) -> bool:
    """Return whether most of the columns that vary lie far from zero."""
    varies = deviation > 0
    if not varies.any():
        return False
    return bool(np.median(np.abs(mean[varies]) / deviation[varies]) > LARGEST_USUAL_MEAN)


def _has_unusual_scales(mean: NDArray[np.float64], deviation: NDArray[np.float64]) -> bool:
    """Return whether the largest column dwarfs the smaller ones, or all are huge or tiny."""
    varying = deviation[deviation > 0]
    if not len(varying):
        return False
    # The very smallest column is not used, since an embedding may have a few idle units.
    small, typical = np.quantile(varying, [0.05, 0.5], method="lower")
    largest = np.hypot(mean, deviation).max()
    is_usual_size = SMALLEST_USUAL_DEVIATION < typical < LARGEST_USUAL_DEVIATION
    return bool(largest > WIDEST_RATIO_OF_COLUMNS * small or not is_usual_size)
