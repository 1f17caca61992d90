"""Match the columns of a new table to the inputs of a fitted model, or say why they do not fit."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dgflow.core.assumptions import how_to_accept
from dgflow.core.errors import DgflowError
from dgflow.core.names import join_names
from dgflow.data.columns import Column, needs_encoding
from dgflow.data.example import EVERY_COLUMN, TableOptions
from dgflow.data.free_text import TEXT_ROLE
from dgflow.data.images import PixelRange, is_image
from dgflow.data.parsing.column import mask_missing_codes
from dgflow.data.readers.formats import DelimitedFile, TableFile, open_table
from dgflow.data.readers.formats.header import is_number, looks_like_data
from dgflow.data.readers.layout import PathPattern
from dgflow.data.readers.tables.features import find_list_column, missing_values_of
from dgflow.data.readers.tables.table import (
    HUGGING_FACE_PATH_COLUMN,
    ROLES,
    ExampleTable,
    column_key,
    column_keys,
    count_known_columns,
    make_feature_filter,
    number_repeats,
)

Warn = Callable[[str], object]
"""This kind of callback receives a warning, and shows it to the user or collects it."""

_NUMBERED_NAME = re.compile(r"(?P<prefix>\D*)(?P<number>\d+)")


@dataclass(frozen=True)
class InputSchema:
    """A description of the inputs that a fitted model takes.

    Attributes
    ----------
    width : int or None
        The number of features, or None if the model takes only images. A text is not counted.
    feature_names : sequence of str
        The features' names in order. It is empty if they had no names in the dataset.
    takes_images : bool
        Whether the model takes images.
    table : TableOptions
        The options that the dataset's tables were read with, which apply to new tables too.
    pixel_range : pair of float, or None
        The values of black and white in images of more than 8 bits.
    accept : collection of str
        The assumptions that the user allows; see `core/assumptions.py`.
    columns : sequence of Column
        The features' types, with the categories that the model knows. If it is empty, every
        feature is a number.
    hashes_categories : bool
        Whether a category's cell gets the hash of its text, as in a dataset's `Rows`, and not its
        index. Such rows serve to recognise examples, and cannot be scored.
    warns_of_categories : bool
        Whether the reader warns of a column of unknown categories. A model that checks for shift
        does that itself.
    """

    width: int | None
    feature_names: Sequence[str]
    takes_images: bool
    table: TableOptions
    pixel_range: PixelRange = None
    accept: Collection[str] = ()
    columns: Sequence[Column] = ()
    hashes_categories: bool = False
    warns_of_categories: bool = True

    @property
    def takes_text(self) -> bool:
        """Whether each example needs a free text, which is in the `table.text_columns`."""
        return bool(self.table.text_columns)

    def knows_a_category(self, cells: Sequence[str]) -> bool:
        """Return whether any cell is a word among the model's categories, as in a row of data."""
        words = {cell.strip() for cell in cells if not is_number(cell)}
        return any(not words.isdisjoint(column.categories) for column in self.columns)

    def require_only_text(self, source: object) -> None:
        """Raise an error if the model needs columns beside a text, which `source` cannot give."""
        if self.feature_names:
            names = join_names([*self.table.text_columns, *self.feature_names])
            raise DgflowError(
                f"the model takes a table with the columns {names}, but {source} is not a table."
            )

    def take_unnamed_features(self, values: NDArray[Any], source: object) -> NDArray[np.float32]:
        """Return a vector or matrix of features, with NaN for the dataset's missing-value codes.

        It is an error if the model knows its features' names, unless their order is accepted.
        """
        if needs_encoding(self.columns):
            raise DgflowError(
                f"{source} holds only numbers, but the model takes a table with categories or "
                f"dates. Give it a table with the columns {join_names(self.feature_names)}."
            )
        if self.feature_names:
            self.require_accepted_order(f"{source} does not name its features")
        features = mask_missing_codes(values, self.table.missing.get(EVERY_COLUMN, []))
        if self.table.missing and features.shape[-1] == len(self.feature_names):
            for position, name in enumerate(self.feature_names):
                column = features[..., position : position + 1]
                column[:] = mask_missing_codes(column, missing_values_of(name, self.table.missing))
        return features

    def require_accepted_order(self, problem: str) -> None:
        """Raise an error about the columns' names, unless the user says the order is right."""
        if "column_order" in self.accept:
            return
        if self.feature_names:
            advice = (
                f"Name the columns {join_names(self.feature_names)}. If they are already in that "
                "order, you can instead"
            )
        else:
            advice = "If they are in the same order as in training,"
        raise DgflowError(f"{problem}. {advice} {how_to_accept('column_order')}.")


class MatchedTable(NamedTuple):
    """A table of new examples, and the index of the column for each of the model's features.

    There are no such columns if the table lists images, or has its features in one column of lists.
    """

    table: ExampleTable
    feature_columns: list[int]
    text_columns: Sequence[int] = ()


def open_input_table(path: Path, schema: InputSchema, warn: Warn) -> TableFile:
    """Open a table of new examples. One without a header has its columns taken in order."""
    role_names = [*ROLES, HUGGING_FACE_PATH_COLUMN, *schema.table.columns.values()]
    if schema.takes_text:
        role_names += [TEXT_ROLE, *schema.table.text_columns]
    count_names = count_known_columns([*role_names, *schema.feature_names])
    could_be_feature = make_feature_filter(schema.table)

    def score_header(cells: list[str]) -> int:
        # Each known name is worth two points, so that the right width only breaks ties.
        score = 2 * count_names(cells)
        if score == 0 and (looks_like_data(cells) or schema.knows_a_category(cells)):
            # In a row of data, an empty cell is a feature too.
            n_features = len(cells)
        else:
            n_features = sum(could_be_feature(cell) for cell in cells)
        if n_features == schema.width:
            score += 1
        return score

    file = open_table(path, score_header, schema.table)
    if not file.header:
        raise DgflowError(f"{path} holds no examples.")
    if not isinstance(file, DelimitedFile) or schema.takes_text:
        return file
    starts_with_data = file.lacks_header or schema.knows_a_category(file.header)
    if count_names(file.header) == 0 and starts_with_data:
        file.treat_header_as_data()
        if schema.feature_names:
            _allow_missing_header(file, schema)
        warn(f"{path} seems to have no header, so its first row is read as an example.")
    return file


def _allow_missing_header(file: TableFile, schema: InputSchema) -> None:
    """Raise an error unless the columns can stand for the model's named features, in order."""
    problem = f"{file.path} has no header to name its columns"
    # A model of a dataset without a header knows its features as "column 1" and so on.
    has_every_name = column_keys(schema.feature_names) <= column_keys(file.header)
    if len(file.header) != len(schema.feature_names) and not has_every_name:
        raise DgflowError(
            f"{problem}. They cannot be taken in order either, because there are "
            f"{len(file.header)} and the model takes {len(schema.feature_names)} "
            f"({join_names(schema.feature_names)}). Add a header row."
        )
    schema.require_accepted_order(problem)


def match_columns(file: TableFile, schema: InputSchema) -> MatchedTable:
    """Find the model's inputs among a table's columns, by name or else by order."""
    keys = column_keys(number_repeats(file.header))
    # A role's column may have the name that it had in the dataset, or else the role's own name.
    columns = {
        role: name for role, name in schema.table.columns.items() if column_key(name) in keys
    }
    roles = list(ROLES)
    if not schema.takes_images:
        roles = [role for role in roles if role not in ("path", "image")]
    has_every_name = bool(schema.feature_names) and column_keys(schema.feature_names) <= keys
    if has_every_name:
        roles.remove("features")
    options = replace(schema.table, columns=columns)
    table = ExampleTable(file, options, roles, _reusable_layout(schema, keys))

    if schema.takes_text:
        return _match_text_and_features(table, schema)
    if has_every_name:
        return MatchedTable(table, table.find_columns(schema.feature_names))
    if table.lists_images or "features" in table.role_columns:
        return MatchedTable(table, [])
    candidates = table.possible_features()
    if (list_column := find_list_column(table, candidates)) is not None:
        table.role_columns["features"] = list_column
        return MatchedTable(table, [])

    names = [table.header[index] for index in candidates]
    if schema.feature_names:
        _allow_other_names(file, names, schema)
    else:
        _require_width(file.path, names, schema)
        _allow_columns_in_order(file.path, names, schema)
    return MatchedTable(table, candidates)


def _match_text_and_features(table: ExampleTable, schema: InputSchema) -> MatchedTable:
    """Find a text model's columns by name. A single column of text may also be named "text"."""
    text_names = schema.table.text_columns
    if len(text_names) == 1 and not table.columns_named(text_names):
        may_be_text = TEXT_ROLE not in column_keys(schema.feature_names)
        if may_be_text and table.columns_named([TEXT_ROLE]):
            text_names = [TEXT_ROLE]
    names = [*text_names, *schema.feature_names]
    if absent := [name for name in names if not table.columns_named([name])]:
        raise DgflowError(
            f"{table.file.path} lacks the columns {join_names(absent)}, which the model needs. "
            f"Its columns are {join_names(table.header)}."
        )
    features = table.find_columns(schema.feature_names)
    return MatchedTable(table, features, table.find_columns(text_names))


def _allow_other_names(file: TableFile, names: Sequence[str], schema: InputSchema) -> None:
    """Raise an error for missing columns, unless the user accepts others in their places."""
    table_keys = column_keys(number_repeats(file.header))
    missing_names = [name for name in schema.feature_names if column_key(name) not in table_keys]
    problem = f"{file.path} lacks the feature columns {join_names(missing_names)}"
    if len(names) != len(schema.feature_names):
        raise DgflowError(f"{problem}.")
    for name, model_name in zip(names, schema.feature_names, strict=True):
        # A column that has the model's name but another place shows that the order is wrong.
        if model_name not in missing_names and column_key(name) != column_key(model_name):
            raise DgflowError(f"{problem}.")
    schema.require_accepted_order(f"{problem}. Its columns are {join_names(names)}")


def _reusable_layout(schema: InputSchema, keys: set[str]) -> PathPattern | None:
    """Return the dataset's layout, if it builds image paths from columns that this table has."""
    layout = PathPattern(schema.table.layout or "")
    if not (schema.takes_images and layout.builds_paths and is_image(layout.pattern)):
        return None
    available_keys = keys | {"index"}
    if all(column_key(field) in available_keys for field in layout.fields):
        return layout
    return None


def _require_width(path: Path, names: Sequence[str], schema: InputSchema) -> None:
    """Raise an error unless there are as many candidate columns as the model has features."""
    if len(names) == schema.width:
        return
    kind = "other" if schema.takes_images else "feature"
    columns = f"{len(names)} {kind} columns ({join_names(names)})" if names else f"no {kind} column"
    if schema.takes_images:
        path_column = schema.table.columns.get("path", "path")
        raise DgflowError(
            f"{path} has no column '{path_column}' that lists images. It has {columns}."
        )
    raise DgflowError(f"the model takes {schema.width} features, but {path} has {columns}.")


def _allow_columns_in_order(path: Path, names: Sequence[str], schema: InputSchema) -> None:
    """Raise an error unless the columns' order is clear, for a model that knows no names."""
    numbers = _series_numbers(names)
    if numbers is None:
        schema.require_accepted_order(
            f"the model's features have no names, so the columns of {path} ({join_names(names)}) "
            "cannot be matched to them"
        )
    elif numbers != sorted(numbers):
        schema.require_accepted_order(
            f"the columns of {path} are numbered out of order ({join_names(names)}), and the "
            "model's features have no names to match them by"
        )


def _series_numbers(names: Sequence[str]) -> list[int] | None:
    """Return the numbers of columns that are one series, such as f1, f10, f2, or else None."""
    prefixes = set()
    numbers = []
    for name in names:
        match = _NUMBERED_NAME.fullmatch(name)
        if match is None:
            return None
        prefixes.add(match["prefix"])
        numbers.append(int(match["number"]))
    return numbers if len(prefixes) == 1 else None
