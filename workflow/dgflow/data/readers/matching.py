"""Match the columns of a new table to the inputs of a fitted model, or say why they do not fit."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from dgflow.core.errors import DgflowError
from dgflow.core.names import join_names
from dgflow.data.example import Reading, TableOptions
from dgflow.data.images import PixelRange, is_image
from dgflow.data.readers.delimited import DelimitedFile, looks_like_data
from dgflow.data.readers.layout import PathPattern
from dgflow.data.readers.table import (
    HUGGING_FACE_PATH_COLUMN,
    ROLES,
    ExampleTable,
    column_key,
    count_known_columns,
    make_feature_filter,
)
from dgflow.data.readers.table_formats import TableFile, open_table

Warn = Callable[[str], object]
"""This kind of callback receives a warning, and shows it to the user or collects it."""

_NUMBERED_NAME = re.compile(r"(?P<prefix>\D*)(?P<number>\d+)")


@dataclass(frozen=True)
class InputSchema:
    """A description of the inputs that a fitted model takes.

    Attributes
    ----------
    width : int or None
        The number of features, or None if the model takes only images.
    feature_names : sequence of str
        The features' names in order. It is empty if they had no names in the dataset.
    takes_images : bool
        Whether the model takes images.
    table : TableOptions
        The options that the dataset's tables were read with, which apply to new tables too.
    pixel_range : pair of float, or None
        The values of black and white in images of more than 8 bits.
    """

    width: int | None
    feature_names: Sequence[str]
    takes_images: bool
    table: TableOptions
    pixel_range: PixelRange = None

    def warn_about_feature_order(self, source: Path | str, warn: Warn) -> None:
        """Warn that the unnamed features in `source` are assumed to be in the model's order."""
        if self.feature_names:
            order = join_names(self.feature_names)
            warn(f"{source} names no features, so they are taken to be in the order {order}.")


def open_input_table(path: Path, schema: InputSchema, warn: Warn) -> TableFile:
    """Open a table of new examples. It needs no header if the model's features have no names."""
    count_names = count_known_columns(
        [*ROLES, HUGGING_FACE_PATH_COLUMN, *schema.table.columns.values(), *schema.feature_names]
    )
    could_be_feature = make_feature_filter(schema.table)

    def score_header(cells: list[str]) -> int:
        # Each known name is worth two points, so that the right width only breaks ties.
        score = 2 * count_names(cells)
        n_features = sum(could_be_feature(cell) for cell in cells)
        if not schema.feature_names and n_features == schema.width:
            score += 1
        return score

    file = open_table(path, score_header, schema.table)
    if not isinstance(file, DelimitedFile):
        return file
    if count_names(file.header) == 0 and looks_like_data(file.header):
        if schema.feature_names:
            raise DgflowError(
                f"{path} has no header. It must name {join_names(schema.feature_names)}."
            )
        file.treat_header_as_data()
        warn(f"{path} seems to have no header, so its first row is taken as an example.")
    return file


def match_columns(file: TableFile, schema: InputSchema, warn: Warn) -> ExampleTable:
    """Find the model's inputs among a table's columns, by name or else by order."""
    keys = {column_key(name) for name in file.header}
    # A role's column may have the name that it had in the dataset, or else the role's own name.
    columns = {
        role: name for role, name in schema.table.columns.items() if column_key(name) in keys
    }
    reading = Reading(columns=columns, ignore_columns=schema.table.ignore_columns)
    if schema.takes_images:
        roles = list(ROLES)
    else:
        roles = [role for role in ROLES if role not in ("path", "image")]
    table = ExampleTable(
        file,
        reading,
        feature_names=schema.feature_names,
        roles=roles,
        path_layout=_reusable_layout(schema, keys),
    )

    if "features" in table.role_columns:
        schema.warn_about_feature_order(file.path, warn)
    elif not schema.feature_names and not table.lists_images:
        _require_width(file.path, reading.feature_names, schema)
        _require_ascending_numbers(file.path, reading.feature_names)
        warn(
            f"the model's features have no names, so the columns of {file.path} cannot be checked. "
            f"They are taken in their order: {join_names(reading.feature_names)}."
        )
    return table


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
        raise DgflowError(f"{path} has no column '{path_column}' that lists images, and {columns}.")
    raise DgflowError(f"the model takes {schema.width} features, and {path} has {columns}.")


def _require_ascending_numbers(path: Path, names: Sequence[str]) -> None:
    """Raise an error if the columns are one numbered series out of order, such as f1, f10, f2."""
    prefixes = set()
    numbers = []
    for name in names:
        match = _NUMBERED_NAME.fullmatch(name)
        if match is None:
            return
        prefixes.add(match["prefix"])
        numbers.append(int(match["number"]))
    if len(prefixes) == 1 and numbers != sorted(numbers):
        raise DgflowError(
            f"the columns of {path} are numbered out of order ({join_names(names)}), and the "
            "model's features have no names to match them by. Number them in the order that it "
            "was fitted on."
        )
