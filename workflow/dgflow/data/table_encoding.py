"""Turns a table's categories, dates and missing values into numbers that a model can learn from.

The input is a matrix of cells, as `columns.py` describes them. There are two stages:

1. `with_common_categories` chooses the categories that a model knows, and `recode` replaces all
   others by `UNSEEN`. The matrix keeps its shape and its missing values.
2. `encode` fills in missing numbers, and spreads categories and dates over columns of 0 and 1.

Where `columns` is empty, every column is a number.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from dgflow.data.columns import UNSEEN, Column

FeatureMatrix = NDArray[np.float32]
Mask = NDArray[np.bool_]

MAX_CATEGORIES = 100
"""A column keeps at most this many of its commonest categories, and the rest are pooled."""
MIN_CATEGORY_COUNT = 2
"""Categories that occur once are pooled, so they teach the model what to do with a new one."""

CALENDAR_LEVELS = {"month": 12, "weekday": 7, "hour": 24}
WEEKDAY_OF_FIRST_DAY = 3  # 1 January 1970 was a Thursday, and Monday is 0.
ROWS_PER_BLOCK = 4096


def has_categories_or_dates(columns: Sequence[Column]) -> bool:
    """Return whether any of the columns is not a plain number or a boolean."""
    return not all(_is_number(column) for column in columns)


def with_common_categories(
    features: FeatureMatrix, is_training_row: Mask, columns: Sequence[Column]
) -> tuple[Column, ...]:
    """Return the columns with only the categories that are common in the training rows.

    Those are listed from the commonest down, and alphabetically where their counts are equal.
    """
    known_columns = list(columns)
    for position, column in enumerate(columns):
        if column.type != "category":
            continue
        cells = features[is_training_row, position]
        codes, counts = np.unique(cells[cells >= 0].astype(np.intp), return_counts=True)
        count_by_text = {
            column.categories[code]: count
            for code, count in zip(codes, counts, strict=True)
            if count >= MIN_CATEGORY_COUNT
        }
        ranked = sorted(count_by_text, key=lambda text: (-count_by_text[text], text))
        known_columns[position] = replace(column, categories=tuple(ranked[:MAX_CATEGORIES]))
    return tuple(known_columns)


def recode(
    features: FeatureMatrix, columns: Sequence[Column], known_columns: Sequence[Column]
) -> FeatureMatrix:
    """Return a copy in which categories are indices into `known_columns` and not `columns`."""
    recoded = features.copy()
    for position, (column, known) in enumerate(zip(columns, known_columns, strict=True)):
        if column.type != "category":
            continue
        code_by_text = {text: code for code, text in enumerate(known.categories)}
        new_codes = np.array([code_by_text.get(text, UNSEEN) for text in column.categories])
        cells = recoded[:, position]
        has_category = cells >= 0
        cells[has_category] = new_codes[cells[has_category].astype(np.intp)]
    return recoded


def column_medians(
    features: FeatureMatrix, is_training_row: Mask, columns: Sequence[Column]
) -> NDArray[np.float32]:
    """Return each column's median over the training rows, or 0 if it has no numbers there."""
    medians = np.zeros(features.shape[1], np.float32)
    for position in _number_positions(columns, features.shape[1]):
        cells = features[is_training_row, position].astype(np.float64)
        numbers = cells[~np.isnan(cells)]
        if len(numbers):
            medians[position] = np.median(numbers)
    return medians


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


def encode(
    features: FeatureMatrix, columns: Sequence[Column], medians: NDArray[np.float32], kept: Mask
) -> FeatureMatrix:
    """Return the features that a model learns from, which have no missing value.

    Parameters
    ----------
    features : array of shape (examples, columns)
    columns : sequence of Column
    medians : array of shape (columns,)
        The number that stands in for a missing one in each column.
    kept : boolean array
        Which of the possible features to return. In order, those are the numbers, the one-hot
        levels of each category or date, and an indicator of missing values for every column.
    """
    encoded = np.empty((len(features), np.count_nonzero(kept)), np.float32)
    for rows in _blocks(len(features)):
        encoded[rows] = _possible_features(features[rows], columns, medians)[:, kept]
    return encoded


def varying_features(
    features: FeatureMatrix, columns: Sequence[Column], medians: NDArray[np.float32]
) -> Mask:
    """Return a mask of the possible features that are not constant over these rows."""
    first_row = _possible_features(features[:1], columns, medians)
    varies = np.zeros(first_row.size, bool)
    for rows in _blocks(len(features)):
        varies |= (_possible_features(features[rows], columns, medians) != first_row).any(axis=0)
    return varies


def source_positions(columns: Sequence[Column], n_columns: int) -> NDArray[np.intp]:
    """Return the position of the column that each possible feature is made from."""
    positions = _number_positions(columns, n_columns)
    for position, column in enumerate(columns):
        positions += [position] * _n_levels(column, len(column.categories))
    return np.array([*positions, *range(n_columns)])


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


def _possible_features(
    features: FeatureMatrix, columns: Sequence[Column], medians: NDArray[np.float32]
) -> FeatureMatrix:
    """Return all the features that `encode` chooses from."""
    is_missing = np.isnan(features)
    filled = np.where(is_missing, medians, features)
    numbers = filled[:, _number_positions(columns, features.shape[1])]

    one_hots = []
    for position, column in enumerate(columns):
        cells = features[:, position]
        if column.type == "category":
            levels = np.array([*range(len(column.categories)), UNSEEN])
            one_hots.append(cells[:, None] == levels)
        elif column.type == "date":
            for part, values in calendar_parts(cells).items():
                one_hots.append(values[:, None] == np.arange(CALENDAR_LEVELS[part]))
    return np.hstack([numbers, *one_hots, is_missing], dtype=np.float32)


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
