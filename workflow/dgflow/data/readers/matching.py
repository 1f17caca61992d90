"""Matches a new table's columns to what a fitted model takes, or says why that cannot be done."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from dgflow.core.errors import DgflowError
from dgflow.core.names import listed
from dgflow.data.example import Reading, TableOptions
from dgflow.data.images import PixelRange, is_image
from dgflow.data.readers.columns import ROLES, column_key, count_of, feature_test
from dgflow.data.readers.delimited import DelimitedFile, is_data
from dgflow.data.readers.layout import PathPattern
from dgflow.data.readers.table import ExampleTable
from dgflow.data.readers.table_file import TableFile, open_table

Warn = Callable[[str], object]


@dataclass(frozen=True)
class InputSchema:
    """What a model takes."""

    width: int | None
    """Of its features; None if it takes images only."""
    feature_names: Sequence[str]
    takes_images: bool
    table: TableOptions
    pixel_range: PixelRange = None

    def warn_of_unnamed(self, source: object, warn: Warn) -> None:
        if self.feature_names:
            order = listed(self.feature_names)
            warn(f"{source} names no features, so they are taken to be in the order {order}.")


def open_for(input_schema: InputSchema, path: Path, warn: Warn) -> TableFile:
    """A text table may have no header, if the model has no names to look for."""
    names_in = count_of(
        [*ROLES, "file_name", *input_schema.table.columns.values(), *input_schema.feature_names]
    )
    could_be_feature = feature_test(input_schema.table)

    def score(cells: list[str]) -> int:
        width = sum(could_be_feature(column_key(cell)) for cell in cells)
        return 2 * names_in(cells) + (
            width == input_schema.width and not input_schema.feature_names
        )

    file = open_table(path, score, input_schema.table)
    if isinstance(file, DelimitedFile) and not names_in(file.header) and is_data(file.header):
        if input_schema.feature_names:
            raise DgflowError(
                f"{path} has no header. It must name {listed(input_schema.feature_names)}."
            )
        file.take_header_as_data()
        warn(f"{path} seems to have no header, so its first row is taken as an example.")
    return file


def matched(input_schema: InputSchema, file: TableFile, warn: Warn) -> ExampleTable:
    keys = set(map(column_key, file.header))
    # A column may have the name that it had in the dataset, or its usual one.
    columns = {role: n for role, n in input_schema.table.columns.items() if column_key(n) in keys}
    reading = Reading(columns=columns, ignore_columns=input_schema.table.ignore_columns)
    roles = [role for role in ROLES if input_schema.takes_images or role not in ("path", "image")]
    table = ExampleTable(
        file, reading, input_schema.feature_names, roles, _path_builder(input_schema, keys)
    )
    if "features" in table.roles:
        input_schema.warn_of_unnamed(file.path, warn)
    elif not (input_schema.feature_names or table.lists_images):
        _require_in_order(input_schema, file.path, reading.feature_names)
        warn(
            f"the model's features have no names, so the columns of {file.path} cannot be checked. "
            f"They are taken in their order: {listed(reading.feature_names)}."
        )
    return table


def _path_builder(input_schema: InputSchema, keys: set[str]) -> PathPattern | None:
    """The dataset's layout, if it builds paths from columns that this table has too."""
    layout = PathPattern(input_schema.table.layout or "")
    if not (layout.builds_paths and is_image(layout.pattern) and input_schema.takes_images):
        return None
    return layout if keys | {"index"} >= set(map(column_key, layout.fields)) else None


def _require_in_order(input_schema: InputSchema, path: Path, names: Sequence[str]) -> None:
    if len(names) != input_schema.width:
        has = f"{len(names)} other columns ({listed(names)})" if names else "no other column"
        if input_schema.takes_images:
            wanted = input_schema.table.columns.get("path", "path")
            raise DgflowError(f"{path} has no column '{wanted}' that lists images, and {has}.")
        has = has.replace("other", "feature", 1)
        raise DgflowError(f"the model takes {input_schema.width} features, and {path} has {has}.")
    numbered = [found for name in names if (found := re.fullmatch(r"(\D*)(\d+)", name))]
    numbers = [int(found[2]) for found in numbered]
    is_series = len(numbered) == len(names) and len({found[1] for found in numbered}) == 1
    if is_series and numbers != sorted(numbers):
        raise DgflowError(
            f"the columns of {path} are numbered out of order ({listed(names)}), and the model's "
            "features have no names to match them by. Number them in the order that it was "
            "fitted on."
        )
