"""Turns a table's categories, dates and missing values into numbers that a model can learn from.

The input is a matrix of cells, as `columns.py` describes them. There are two stages:

1. `TableEncoding.recode` replaces the categories that were not common in training by `UNSEEN`.
   The matrix keeps its shape and its missing values. The readers give new rows in this form.
2. `TableEncoding.transform` fills in missing numbers, and spreads categories and dates over
   columns of 0 and 1. Trees do without this stage.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from dgflow.core.errors import DgflowError
from dgflow.data.columns import UNSEEN, Column, needs_encoding

Matrix = NDArray[np.float32]
Mask = NDArray[np.bool_]

MAX_CATEGORIES = 100
"""A column keeps at most this many of its commonest categories, and the rest are pooled."""
MIN_CATEGORY_COUNT = 2
"""Categories that occur once are pooled, so they teach the model what to do with a new one."""

CALENDAR_LEVELS = {"month": 12, "weekday": 7, "hour": 24}
WEEKDAY_OF_FIRST_DAY = 3  # 1 January 1970 was a Thursday, and Monday is 0.
ROWS_PER_BLOCK = 4096


@dataclass(frozen=True)
class TableEncoding:
    """What was learnt about a table's columns from its training rows. It is stored as JSON.

    A table is *mixed* if it has a category or a date, or if its training rows lack a value.

    Attributes
    ----------
    columns : tuple of Column
        The columns, with the categories that were common in training. It is empty if they are all
        numbers and booleans.
    medians : tuple of float
        The number that stands in for a missing one in each column. It is empty if missing values
        cannot be filled in, as for a backbone's features.
    kept : tuple of int
        For a mixed table, the positions of the possible features that varied in training. In order,
        those are the numbers, the one-hot levels of each category or date, and an indicator of
        missing values for every column. Any other table keeps its columns as they are.
    keeps_cells : bool
        Whether the second stage is left out, because the model takes the cells themselves.
    embedding_width : int
        The number of features of a text's embedding, which follow the cells and pass unchanged.
    """

    columns: tuple[Column, ...] = ()
    medians: tuple[float, ...] = ()
    kept: tuple[int, ...] = ()
    keeps_cells: bool = False
    embedding_width: int = 0

    @classmethod
    def fit(
        cls,
        features: Matrix,
        is_training_row: Mask,
        columns: Sequence[Column],
        must_vary: bool = True,
    ) -> Self:
        """Fit the encoding on the training rows alone.

        Parameters
        ----------
        features : array of shape (examples, columns)
        is_training_row : boolean array of shape (examples,)
        columns : sequence of Column
            It is empty if the features have no names.
        must_vary : bool
            Whether it is an error if no feature varies. Otherwise one constant feature is kept.
        """
        is_incomplete_row = _is_incomplete_row(features)
        if not columns and not is_incomplete_row.any():
            return cls()
        if not needs_encoding(columns):
            columns = ()
        medians = _medians(features, is_training_row, columns)
        if not columns and not is_incomplete_row[is_training_row].any():
            return cls(medians=medians)

        training_rows = features[is_training_row]
        encoding = cls(_with_common_categories(training_rows, columns), medians)
        kept = encoding._varying_features(encoding.recode(training_rows, columns))
        if must_vary and not kept:
            raise DgflowError(
                "no feature varies among the training examples, so there is nothing to learn from. "
                "`dgflow check` shows how each column is read."
            )
        return replace(encoding, kept=kept or (0,))

    @property
    def is_mixed(self) -> bool:
        """Whether the table's columns are turned into other features."""
        return bool(self.kept)

    def recode(self, features: Matrix, columns: Sequence[Column]) -> Matrix:
        """Return the cells with each index into the categories of `columns` changed to its own."""
        if not self.columns:
            return features
        recoded = features.copy()
        for position, (column, known) in enumerate(zip(columns, self.columns, strict=True)):
            if column.type != "category":
                continue
            code_by_text = {text: code for code, text in enumerate(known.categories)}
            new_codes = np.array([code_by_text.get(text, UNSEEN) for text in column.categories])
            cells = recoded[:, position]
            has_category = cells >= 0
            cells[has_category] = new_codes[cells[has_category].astype(np.intp)]
        return recoded

    def transform(self, features: Matrix) -> Matrix:
        """Return the features of recoded cells. Complete numbers are returned without a copy."""
        if self.keeps_cells:
            return features
        if self.embedding_width:
            cells, embedding = np.split(features, [len(self.medians)], axis=1)
            return np.hstack([self._transform_cells(cells), embedding])
        return self._transform_cells(features)

    def _transform_cells(self, features: Matrix) -> Matrix:
        if self.is_mixed:
            encoded = np.empty((len(features), len(self.kept)), np.float32)
            for rows in _blocks(len(features)):
                encoded[rows] = self._possible_features(features[rows]).take(self.kept, axis=1)
            return encoded
        if self.medians and _is_incomplete_row(features).any():
            return self._filled(features)
        return features

    def source_positions(self) -> list[int]:
        """Return the position of the column that each possible feature is made from."""
        n_columns = len(self.medians)
        positions = _number_positions(self.columns, n_columns)
        for position, column in enumerate(self.columns):
            positions += [position] * _n_levels(column, len(column.categories))
        return [*positions, *range(n_columns)]

    def _filled(self, features: Matrix) -> Matrix:
        return np.where(np.isnan(features), np.array(self.medians, np.float32), features)

    def _possible_features(self, features: Matrix) -> Matrix:
        """Return all the features that `kept` chooses from."""
        numbers = self._filled(features)[:, _number_positions(self.columns, features.shape[1])]
        one_hots = []
        for position, column in enumerate(self.columns):
            cells = features[:, position]
            if column.type == "category":
                levels = np.array([*range(len(column.categories)), UNSEEN])
                one_hots.append(cells[:, None] == levels)
            elif column.type == "date":
                for part, values in calendar_parts(cells).items():
                    one_hots.append(values[:, None] == np.arange(CALENDAR_LEVELS[part]))
        return np.hstack([numbers, *one_hots, np.isnan(features)], dtype=np.float32)

    def _varying_features(self, features: Matrix) -> tuple[int, ...]:
        """Return the positions of the possible features that are not constant over these rows."""
        first_row = self._possible_features(features[:1])
        varies = np.zeros(first_row.size, bool)
        for rows in _blocks(len(features)):
            varies |= (self._possible_features(features[rows]) != first_row).any(axis=0)
        return tuple(np.flatnonzero(varies).tolist())


def calendar_parts(hours: NDArray[np.float32]) -> dict[str, NDArray[np.float32]]:
    """Return the month, weekday and hour of some dates, counted from 0, and NaN where missing.

    Unlike the year or the time itself, these take the same values again in a later domain.
    """
    is_missing = np.isnan(hours)
    whole_hours = np.where(is_missing, 0, hours).astype(np.int64)
    months = whole_hours.astype("datetime64[h]").astype("datetime64[M]").astype(np.int64)
    counts = {
        "month": months,
        "weekday": whole_hours // 24 + WEEKDAY_OF_FIRST_DAY,
        "hour": whole_hours,
    }
    return {
        part: np.where(is_missing, np.nan, counts[part] % n_levels).astype(np.float32)
        for part, n_levels in CALENDAR_LEVELS.items()
    }


def encoded_width(columns: Sequence[Column], n_categories: Mapping[str, int]) -> int:
    """Return the most features that encoding can make of a table, for estimating costs.

    A table of complete numbers is not encoded, and keeps its own width.

    Parameters
    ----------
    columns : sequence of Column
    n_categories : mapping
        The number of different categories in each categorical column, keyed by its name.
    """
    n_numbers = sum(_is_number(column) for column in columns)
    n_levels = sum(
        _n_levels(column, min(n_categories.get(column.name, 0), MAX_CATEGORIES))
        for column in columns
    )
    n_indicators = len(columns)
    return n_numbers + n_levels + n_indicators


def _with_common_categories(features: Matrix, columns: Sequence[Column]) -> tuple[Column, ...]:
    """Return the columns with only the categories that are common in these rows.

    Those are listed from the commonest down, and alphabetically where their counts are equal.
    """
    known_columns = list(columns)
    for position, column in enumerate(columns):
        if column.type != "category":
            continue
        cells = features[:, position]
        codes, counts = np.unique(cells[cells >= 0].astype(np.intp), return_counts=True)
        count_by_text = {
            column.categories[code]: count
            for code, count in zip(codes, counts, strict=True)
            if count >= MIN_CATEGORY_COUNT
        }
        ranked = sorted(count_by_text, key=lambda text: (-count_by_text[text], text))
        known_columns[position] = replace(column, categories=tuple(ranked[:MAX_CATEGORIES]))
    return tuple(known_columns)


def _medians(
    features: Matrix, is_training_row: Mask, columns: Sequence[Column]
) -> tuple[float, ...]:
    """Return each column's median over the training rows, or 0 if it has no numbers there."""
    medians = np.zeros(features.shape[1], np.float32)
    for position in _number_positions(columns, features.shape[1]):
        cells = features[is_training_row, position].astype(np.float64)
        numbers = cells[~np.isnan(cells)]
        if len(numbers):
            medians[position] = np.median(numbers)
    return tuple(medians.tolist())


def _is_incomplete_row(features: Matrix) -> Mask:
    # The maximum is NaN if any cell is, and it needs no temporary array of the full size.
    return np.isnan(features.max(axis=1))


def _n_levels(column: Column, n_categories: int) -> int:
    """Return the number of a column's one-hot levels, with that of the pooled categories."""
    if column.type == "category":
        return n_categories + 1
    return sum(CALENDAR_LEVELS.values()) if column.type == "date" else 0


def _is_number(column: Column) -> bool:
    return column.type in ("number", "boolean")


def _number_positions(columns: Sequence[Column], n_columns: int) -> list[int]:
    if not columns:
        return list(range(n_columns))
    return [position for position, column in enumerate(columns) if _is_number(column)]


def _blocks(n_rows: int) -> Iterator[slice]:
    """Yield the rows a block at a time, so that temporary arrays stay small."""
    for start in range(0, n_rows, ROWS_PER_BLOCK):
        yield slice(start, start + ROWS_PER_BLOCK)
