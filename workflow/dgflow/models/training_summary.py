"""The summary of its training data that a model holds, and its arrays in the model's file."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, Self, get_type_hints

import numpy as np
from numpy.typing import NDArray

from dgflow.core.array_checks import require_finite, require_only
from dgflow.core.store import Arrays
from dgflow.data.preprocessing import FeatureMatrix
from dgflow.evaluation.shift.columns import ColumnSummary
from dgflow.evaluation.shift.vectors import VectorSummary
from dgflow.models.record import SavedModel

PREFIX = "training/"
COLUMNS_PREFIX = PREFIX + "columns/"
VECTORS_PREFIX = PREFIX + "vectors/"
FIRST_FEATURE = PREFIX + "first_feature"

N_CHARACTER_FEATURES = 1024
MOST_CHARACTERS = 1000
LARGEST_NUMBER = 1e45
"""No summary of 32-bit floats has a larger number, or a scale below its reciprocal squared."""


@dataclass(frozen=True)
class TrainingSummary:
    """What new examples are compared with.

    Attributes
    ----------
    columns : ColumnSummary or None
        The summary of a table's columns, if the model takes any.
    vectors : VectorSummary or None
        The summary of one set of features of images or texts, or of features without names. For a
        model whose only backbone is tfidf, they are the texts' `character_features`.
    first_feature : int
        Where that set starts among the features that the model takes.
    """

    columns: ColumnSummary | None = None
    vectors: VectorSummary | None = None
    first_feature: int = 0

    @property
    def is_empty(self) -> bool:
        """Whether there is nothing to compare with, as in a model of an earlier release."""
        return self.columns is None and self.vectors is None

    def to_arrays(self) -> Arrays:
        """Return the arrays to store, whose names all start with `PREFIX`."""
        arrays: dict[str, NDArray[Any]] = {}
        if self.columns:
            arrays |= _flatten(self.columns, COLUMNS_PREFIX)
        if self.vectors:
            arrays |= _flatten(self.vectors, VECTORS_PREFIX)
            arrays[FIRST_FEATURE] = np.array(float(self.first_feature))
        return arrays

    @classmethod
    def from_untrusted_arrays(cls, arrays: Arrays, saved: SavedModel, n_features: int) -> Self:
        """Return the summary in a model's file, or raise a `ValueError` that says what is wrong.

        `n_features` is the number of features that the model takes, before any preprocessing.
        Without any arrays, as in a model of an earlier release, the summary is empty.
        """
        if not arrays:
            return cls()
        n_cells = count_cells(saved)
        columns = None
        if n_cells:
            columns = _unflatten(ColumnSummary, arrays, COLUMNS_PREFIX)
            for name in arrays:
                if name.startswith(COLUMNS_PREFIX):
                    require_finite(arrays, name, (n_cells,))
        summary = cls(columns)
        if has_vectors(saved):
            vectors = _unflatten(VectorSummary, arrays, VECTORS_PREFIX)
            first_feature = int(require_finite(arrays, FIRST_FEATURE, ()))
            width = _check_vectors(arrays)
            if compares_characters(saved):
                fits = width == N_CHARACTER_FEATURES
            else:
                fits = n_cells <= first_feature <= n_features - width
            if not fits:
                raise ValueError("its summary of the training data does not match its features")
            summary = cls(columns, vectors, first_feature)

        require_only(arrays, summary.to_arrays())
        for name, array in arrays.items():
            _check_bounds(name, array)
        return summary


def summary_arrays(arrays: Arrays) -> Arrays:
    """Return those of a model's arrays that belong to its summary."""
    return {name: array for name, array in arrays.items() if name.startswith(PREFIX)}


def count_cells(saved: SavedModel) -> int:
    """Return the number of a table's columns that come first among a model's features."""
    return len(saved.feature_names) or len(saved.table_encoding.medians)


def has_vectors(saved: SavedModel) -> bool:
    """Return whether a model takes images, texts, or features that are no table's columns."""
    return bool(saved.text_columns) or not count_cells(saved)


def compares_characters(saved: SavedModel) -> bool:
    """Return whether a model reads text and has no sentence encoder to compare texts by."""
    has_encoder = any(backbone.embedding_width for backbone in saved.backbones)
    return bool(saved.text_columns) and not has_encoder


def character_features(texts: Sequence[str]) -> FeatureMatrix:
    """Return the hashed counts of each text's characters and their pairs, scaled to length 1.

    These reveal another language or kind of text, to which tf-idf's own features are blind, as
    they leave out every unknown word.
    """
    from sklearn.feature_extraction.text import HashingVectorizer

    vectorizer = HashingVectorizer(
        analyzer="char",
        ngram_range=(1, 2),
        n_features=N_CHARACTER_FEATURES,
        alternate_sign=False,
        dtype=np.float32,
    )
    return vectorizer.transform([text[:MOST_CHARACTERS] for text in texts]).toarray()


def _flatten(summary: Any, prefix: str) -> dict[str, NDArray[Any]]:
    """Return each number and array in nested dataclasses as an array, named by its path."""
    arrays: dict[str, NDArray[Any]] = {}
    for field in fields(summary):
        value = getattr(summary, field.name)
        if is_dataclass(value):
            arrays |= _flatten(value, f"{prefix}{field.name}/")
        else:
            arrays[prefix + field.name] = np.asarray(value, np.float64)
    return arrays


def _unflatten(summary_class: Any, arrays: Arrays, prefix: str) -> Any:
    """Return the nested dataclasses that `_flatten` made these arrays from."""
    values: dict[str, Any] = {}
    for name, annotation in get_type_hints(summary_class).items():
        if is_dataclass(annotation):
            values[name] = _unflatten(annotation, arrays, f"{prefix}{name}/")
        elif annotation is float:
            values[name] = float(require_finite(arrays, prefix + name, ()))
        elif prefix + name in arrays:
            values[name] = arrays[prefix + name]
        else:
            raise ValueError(f"it lacks the array '{prefix + name}'")
    return summary_class(**values)


def _check_vectors(arrays: Arrays) -> int:
    """Check that the arrays of a `VectorSummary` fit together, and return its width."""
    width = len(require_finite(arrays, VECTORS_PREFIX + "sources/centre", (None,)))
    require_finite(arrays, VECTORS_PREFIX + "sources/scale", (width,))
    require_finite(arrays, VECTORS_PREFIX + "sources/class_means", (None, width))
    directions = require_finite(arrays, VECTORS_PREFIX + "spread/directions", (None, width))
    require_finite(arrays, VECTORS_PREFIX + "spread/deviations", (len(directions),))
    return width


def _check_bounds(name: str, array: NDArray[Any]) -> None:
    """Raise a `ValueError` if an array has numbers that its name rules out."""
    lowest, highest = -LARGEST_NUMBER, LARGEST_NUMBER
    if name.endswith("_share"):
        lowest, highest = 0, 1
    elif name.endswith(("shortest", "longest")):
        lowest = 0
    elif name.endswith(("scale", "deviation", "deviations")):
        lowest = LARGEST_NUMBER**-2
    if float(array.min()) < lowest or float(array.max()) > highest:
        raise ValueError(
            f"its array '{name}' holds numbers outside the range {lowest} to {highest}"
        )
