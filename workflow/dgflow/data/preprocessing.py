"""Preprocessing of features, which is fitted on a split's training rows and saved in the model.

A table's categories, dates and missing values are first turned into numbers, as
`table_encoding.py` describes. Then the columns may be standardised, or each row scaled to length 1.

With the backbone `tfidf`, the features of each row's text come after those of its other columns.
The result is then a SciPy `csr_array`, which has a `shape` but no `len`. A sentence encoder's
embedding comes after the other columns too, and is scaled as a whole.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from dgflow.core.errors import DgflowError
from dgflow.data import tfidf
from dgflow.data.columns import Column
from dgflow.data.rows import Names
from dgflow.data.table_encoding import ROWS_PER_BLOCK, Mask, TableEncoding

if TYPE_CHECKING:
    from sklearn.feature_extraction.text import TfidfVectorizer

FeatureMatrix = NDArray[np.float32]

# Networks' embeddings stay well within these limits. Measurements in their own units seldom do.
WIDEST_RATIO_OF_COLUMNS = 20
SMALLEST_USUAL_DEVIATION = 0.02
LARGEST_USUAL_DEVIATION = 5
# This is in standard deviations. A head learns little from columns that lie further from zero.
LARGEST_USUAL_MEAN = 3
VARIANCE_BESIDE_COLUMNS = 64
"""Beside a table's columns, an embedding varies as much as this many standardised columns do."""

ARRAY_NAMES = ("centre", "scale", *tfidf.ARRAY_NAMES)

CELLS = "cells"
"""This value of `normalise` asks for a table's cells as they are, with rare categories pooled."""
EMBEDDING = "embedding"
"""This value of `normalise` says that the features end with the embedding of a text."""


@dataclass(frozen=True)
class Preprocessing:
    """A fitted transformation of features.

    Attributes
    ----------
    kind : {"none", "l2", "standard"}
    arrays : mapping
        What was fitted, as it is stored in a run or a model: each column's `centre` and `scale`
        if features are standardised, and the `vocabulary` and `idf` if there are texts.
    table_encoding : TableEncoding
        What comes before the scaling. It is stored in the header of a run or a model.
    """

    kind: str = "none"
    arrays: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    table_encoding: TableEncoding = field(default_factory=TableEncoding)

    @classmethod
    def fit(
        cls,
        features: FeatureMatrix,
        is_training_row: Mask,
        normalise: str,
        columns: Sequence[Column] = (),
        texts: Names | None = None,
    ) -> Self:
        """Fit the preprocessing on the training rows alone.

        Parameters
        ----------
        features : array of shape (examples, columns)
        is_training_row : boolean array of shape (examples,)
        normalise : {"auto", "auto_off_centre", "if_mixed", "none", "l2", "standard", "cells"}
            With "if_mixed", only a mixed table is standardised. With "auto", other features are
            too if their scales or means call for it. "auto_off_centre" does the same, and differs
            only in the key of its job. It may also be `EMBEDDING`.
        columns : sequence of Column, optional
            The columns of a table, if they have names. Any further features are an embedding.
        texts : array of str, of shape (examples,), optional
            The texts to fit tf-idf on. `normalise` applies only to the columns beside them.
        """
        if normalise == EMBEDDING or 0 < len(columns) < features.shape[1]:
            return cls._fit_with_embedding(features, is_training_row, normalise, columns)
        if texts is None:
            encoding = TableEncoding.fit(features, is_training_row, columns)
            return cls._fit_scaling(features, is_training_row, normalise, columns, encoding)

        of_columns = cls._fit_beside_text(features, is_training_row, normalise, columns)
        text_arrays = tfidf.fit_arrays(texts[is_training_row].tolist())
        return replace(of_columns, arrays={**of_columns.arrays, **text_arrays})

    @classmethod
    def _fit_beside_text(
        cls, cells: FeatureMatrix, is_training_row: Mask, normalise: str, columns: Sequence[Column]
    ) -> Self:
        """Return the preprocessing of the columns beside a text, of which there may be none."""
        if not cells.shape[1]:
            return cls()
        encoding = TableEncoding.fit(cells, is_training_row, columns, must_vary=False)
        # A column in its own units would drown a text.
        normalise = normalise if normalise in (CELLS, "none", "l2") else "standard"
        return cls._fit_scaling(cells, is_training_row, normalise, columns, encoding)

    @classmethod
    def _fit_with_embedding(
        cls,
        features: FeatureMatrix,
        is_training_row: Mask,
        normalise: str,
        columns: Sequence[Column],
    ) -> Self:
        """Return the preprocessing of a text's embedding, and of any columns that come before it.

        The embedding is centred and divided by one number, which keeps its distances in proportion.
        """
        cells, embedding = np.split(features, [len(columns)], axis=1)
        of_cells = cls._fit_beside_text(cells, is_training_row, normalise, columns)
        encoding = of_cells.table_encoding
        if columns:
            encoding = replace(encoding, embedding_width=embedding.shape[1])
        if normalise in (CELLS, "none", "l2"):
            return replace(of_cells, table_encoding=encoding)

        centre, deviation = column_moments(embedding, is_training_row)
        total_variance = VARIANCE_BESIDE_COLUMNS if columns else len(centre)
        scale = np.full_like(centre, np.sqrt(np.sum(deviation**2) / total_variance) or 1)
        arrays = {"centre": centre, "scale": scale}
        for name, array in of_cells.arrays.items():
            arrays[name] = np.concatenate([array, arrays[name]])
        return cls("standard", arrays, encoding)

    @classmethod
    def _fit_scaling(
        cls,
        features: FeatureMatrix,
        is_training_row: Mask,
        normalise: str,
        columns: Sequence[Column],
        encoding: TableEncoding,
    ) -> Self:
        """Return the preprocessing that follows a fitted encoding with the scaling it needs."""
        if normalise == CELLS:
            return cls("none", {}, replace(encoding, kept=(), keeps_cells=True))
        if normalise in ("none", "l2"):
            return cls(normalise, {}, encoding)
        if encoding.is_mixed:
            encoded = encoding.transform(encoding.recode(features[is_training_row], columns))
            return cls("standard", _scaling_of_mixed_table(encoded), encoding)
        if normalise == "if_mixed":
            return cls("none", {}, encoding)

        mean, deviation = column_moments(features, is_training_row)
        needs_scaling = _has_unusual_scales(mean, deviation) or _is_off_centre(mean, deviation)
        if normalise != "standard" and not needs_scaling:
            return cls("none", {}, encoding)
        scale = np.where(deviation > 0, deviation, 1)
        return cls("standard", {"centre": mean, "scale": scale}, encoding)

    @property
    def scaling_arrays(self) -> dict[str, NDArray[Any]]:
        """The arrays that are not those of tf-idf."""
        return {name: self.arrays[name] for name in self.arrays if name not in tfidf.ARRAY_NAMES}

    @property
    def n_terms(self) -> int:
        """The number of features that tf-idf makes of a text, or 0 if it was not fitted."""
        return len(self.arrays.get("idf", ()))

    def transform(
        self, features: FeatureMatrix, texts: Names | Sequence[str] | None = None
    ) -> FeatureMatrix:
        """Return the features of some rows, whose categories are those of `table_encoding`.

        Complete numbers are transformed in place, to save memory. The rows' `texts` are used only
        if tf-idf was fitted.
        """
        return self.append_terms(self.transform_columns(features), texts)

    @cached_property
    def _vectorizer(self) -> "TfidfVectorizer":
        return tfidf.restore_vectorizer(self.arrays)

    def append_terms(
        self, features: FeatureMatrix, texts: Names | Sequence[str] | None
    ) -> FeatureMatrix:
        """Return the features with those of the texts after them, if tf-idf was fitted."""
        if not self.n_terms:
            return features
        # SciPy is slow to import, and planning imports this module.
        from scipy.sparse import csr_array, hstack

        assert texts is not None
        parts = [csr_array(features), csr_array(self._vectorizer.transform(texts))]
        return hstack(parts, format="csr", dtype=np.float32)

    def transform_columns(self, features: FeatureMatrix) -> FeatureMatrix:
        """Return the encoded and scaled features of some rows, without those of tf-idf."""
        features = self.table_encoding.transform(features)
        # The study `linear` can fold its standardising into its coefficients, and keep no arrays.
        if self.kind == "standard" and "centre" in self.arrays:
            features -= self.arrays["centre"]
            features /= self.arrays["scale"]
        if self.kind == "l2":
            normalise_rows(features)
        return features

    def transform_dataset(
        self, features: FeatureMatrix, columns: Sequence[Column] = (), texts: Names | None = None
    ) -> FeatureMatrix:
        """Transform a dataset's rows, which have these columns, and stop if a value overflows."""
        with np.errstate(over="ignore"):
            features = self.transform_columns(self.table_encoding.recode(features, columns))
        largest = np.maximum(features.max(axis=0), -features.min(axis=0))
        if np.isinf(largest).any():
            name = self.describe_source(int(largest.argmax()), [column.name for column in columns])
            raise DgflowError(
                f"{name} has a value that overflows when it is standardised. If it is a code for "
                "a missing value, list it in the dataset setting `missing`. Otherwise rescale the "
                "column."
            )
        return self.append_terms(features, texts)

    def describe_source(self, feature: int, column_names: Sequence[str]) -> str:
        """Return a phrase for the column that a transformed feature is made from."""
        encoding = self.table_encoding
        if encoding.embedding_width and feature >= len(encoding.kept or encoding.medians):
            return "the text"
        if not encoding.is_mixed:
            return describe_column(feature, column_names)
        return describe_column(encoding.source_positions()[encoding.kept[feature]], column_names)


def describe_column(position: int, column_names: Sequence[str]) -> str:
    """Return "the column 'age'" for a message, or "feature 3" if the columns have no names."""
    return f"the column '{column_names[position]}'" if column_names else f"feature {position + 1}"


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


def _scaling_of_mixed_table(encoded: FeatureMatrix) -> dict[str, NDArray[np.float64]]:
    """Return the `centre` and `scale` that standardise all but the features of 0 and 1.

    Those are only centred, since dividing a rare one by its small deviation would make it huge.
    """
    mean, deviation = column_moments(encoded, np.ones(len(encoded), dtype=bool))
    is_binary = ((encoded == 0) | (encoded == 1)).all(axis=0)
    return {"centre": mean, "scale": np.where(is_binary | (deviation == 0), 1, deviation)}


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
