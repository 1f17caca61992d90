"""Give a table's columns their roles, and read each row's id and image.

A role is what a column means to dgflow, such as the example's `domain` or `label`. A column has a
role if it is named after it, or if the dataset's `columns` setting assigns it. The remaining
columns are features, unless the table lists images.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from dgflow.core.errors import DgflowError, suggest
from dgflow.core.names import join_names, tidy
from dgflow.data.example import TableOptions
from dgflow.data.messages import list_setting
from dgflow.data.parsing.cells import cell_text, to_names
from dgflow.data.readers.formats import Block, DelimitedFile, HeaderScorer, TableFile
from dgflow.data.readers.layout import PathPattern
from dgflow.data.readers.walking import match_spelling_on_disk
from dgflow.data.rows import Names

# `path` is an image's file, `image` is the image itself, and `features` is a list of numbers.
ROLES = ("domain", "label", "group", "id", "path", "image", "features")
HUGGING_FACE_PATH_COLUMN = "file_name"
MAX_COLUMNS_SUGGESTED = 20

# pandas, R and spreadsheets give a column of row numbers one of these names, or none at all.
ROW_NUMBER_KEY = re.compile(
    r"|#|index|idx|level_0|row_?(id|index|names?|no|num|number)|unnamed:_[\d.]+|__index_level_\d+__"
)


def column_key(name: str) -> str:
    """Return the form in which column names are compared: " Heart Rate" becomes "heart_rate"."""
    return re.sub(r"\s+", "_", tidy(name).casefold())


def column_keys(names: Iterable[str]) -> set[str]:
    """Return the `column_key` of each of these names."""
    return {column_key(name) for name in names}


def count_known_columns(names: Iterable[str]) -> HeaderScorer:
    """Return a function that counts how many of these column names a row holds."""
    known_keys = column_keys(names)

    def count(cells: list[str]) -> int:
        return len(known_keys & column_keys(cells))

    return count


def make_feature_filter(options: TableOptions) -> Callable[[str], bool]:
    """Return a function that tells from a column's name whether it could be a feature.

    It cannot be one if it has a role, is ignored, or is named like a column of row numbers.
    """
    reserved_names = [*ROLES, *options.columns.values(), *options.ignore_columns]
    reserved_keys = column_keys(reserved_names)

    def could_be_feature(name: str) -> bool:
        key = column_key(name)
        return key not in reserved_keys and not ROW_NUMBER_KEY.fullmatch(key)

    return could_be_feature


def number_repeats(header: Sequence[str]) -> list[str]:
    """Return names that all differ, as pandas makes them: a second "name" becomes "name.1"."""
    taken_keys = column_keys(header)
    repeats: Counter[str] = Counter()
    names = []
    for written_name in header:
        name = tidy(written_name)
        key = column_key(name)
        is_repeat = bool(key) and key in repeats
        repeats[key] += is_repeat
        while is_repeat and f"{key}.{repeats[key]}" in taken_keys:
            repeats[key] += 1
        names.append(f"{name}.{repeats[key]}" if is_repeat else name)
    return names


class ExampleTable:
    """A table whose columns have their roles, so that each row can be read as an example.

    Parameters
    ----------
    file : TableFile
        The table's header and rows.
    options : TableOptions
    roles : sequence of str
        The roles to look for.
    path_layout : PathPattern, optional
        A layout that builds each image's path from the row's cells.

    Attributes
    ----------
    header : list of str
        The columns' names, which all differ unless they are empty.
    role_columns : dict of str to int
        The index of each role's column, for the roles that the table has.
    """

    def __init__(
        self,
        file: TableFile,
        options: TableOptions,
        roles: Sequence[str] = ROLES,
        path_layout: PathPattern | None = None,
    ) -> None:
        self.file = file
        self.options = options
        self.path_layout = path_layout
        self.header = number_repeats(file.header)
        self.index_by_key: dict[str, int] = {}
        for index, name in enumerate(self.header):
            self.index_by_key.setdefault(column_key(name), index)

        self.ignored_columns = self.columns_named(options.ignore_columns)
        self.role_columns = self._find_role_columns(roles)
        layout_fields = path_layout.fields if path_layout else []
        self._layout_columns = {field: self._find_layout_column(field) for field in layout_fields}

    @cached_property
    def first_block(self) -> Block:
        """The table's first rows, from which its columns are judged. There may be none."""
        no_cells = pa.array([], pa.string())
        no_rows = Block(np.empty(0, np.int64), [no_cells] * len(self.header), {})
        return next(self.file.blocks(), no_rows)

    @property
    def lists_images(self) -> bool:
        """Whether the examples are images, and not ready features."""
        has_image_column = "path" in self.role_columns or "image" in self.role_columns
        return has_image_column or self.path_layout is not None

    def columns_named(self, names: Collection[str]) -> set[int]:
        """Return the indices of these columns. A repeated name stands for all that have it."""
        keys = column_keys(names)
        return {
            index
            for index, spellings in enumerate(zip(self.header, self.file.header, strict=True))
            if keys and keys & column_keys(spellings)
        }

    def possible_features(self) -> list[int]:
        """Return the indices of the columns that could be features, judging by their names."""
        could_be_feature = make_feature_filter(self.options)
        return [
            index
            for index, name in enumerate(self.file.header)
            if could_be_feature(name)
            and index not in self.ignored_columns
            and index not in self.role_columns.values()
        ]

    def find_columns(self, feature_names: Sequence[str]) -> list[int]:
        """Return the indices of these feature columns, or raise an error if some are missing."""
        if absent := [name for name in feature_names if column_key(name) not in self.index_by_key]:
            to_ignore = list_setting("ignore_columns", self.options.ignore_columns, absent)
            raise DgflowError(
                f"{self.file.path} lacks the feature columns {join_names(absent)}. Add them, "
                f"with empty cells if they were not measured, or set {to_ignore}."
            )
        return [self.index_by_key[column_key(name)] for name in feature_names]

    def locate(self, block: Block, position: int) -> str:
        """Return the words for one of a block's rows in a message, such as "north.csv, row 7"."""
        return f"{self.file.path.name}, row {block.row_numbers[position]}"

    def describe_fault(self, block: Block, position: int) -> str:
        """Return a message about one of the rows in `block.faults`."""
        n_cells = block.faults[position]
        return (
            f"{self.locate(block, position)} has {n_cells} cells, but the header has "
            f"{len(self.header)}"
        )

    def require_cells(self, columns: Sequence[int]) -> None:
        """Make it a fault if a line of text ends before any of these columns.

        Such a row may have lost a cell in the middle, which moves the later ones to other columns.
        """
        if isinstance(self.file, DelimitedFile):
            self.file.min_cells = max(columns, default=-1) + 1

    def role_texts(self, block: Block, role: str) -> Names:
        """Return each row's text for a role, which is "" if the table has no column for it."""
        if role not in self.role_columns:
            return np.full(len(block.row_numbers), "", object)
        return to_names(block.columns[self.role_columns[role]])

    def example_ids(self, block: Block) -> Names:
        """Return each row's id, or else the path of its image, or else ""."""
        ids = self.role_texts(block, "id")
        if self.path_layout or "path" in self.role_columns:
            paths = [tidy(path) for path in self._image_paths(block)]
        elif "image" in self.role_columns:
            cells = self._image_cells(block)
            paths = [cell.get("path") or "" if isinstance(cell, dict) else "" for cell in cells]
        else:
            return ids
        return np.where(ids == "", np.array(paths, object), ids)

    def images(self, block: Block) -> list[bytes | Path | None]:
        """Return each row's encoded image, or its path from the table's folder, or else None."""
        images: list[bytes | Path | None] = []
        for cell, path in zip(self._image_cells(block), self._image_paths(block), strict=True):
            content = cell.get("bytes") if isinstance(cell, dict) else cell
            if isinstance(content, bytes):
                images.append(content)
            elif Path(path).name:
                images.append(match_spelling_on_disk(self.file.path.parent, Path(path)))
            else:
                images.append(None)
        return images

    def _image_cells(self, block: Block) -> list[Any]:
        """Return each row's `image` cell or None. Hugging Face stores `{"bytes": …, "path": …}`."""
        if "image" not in self.role_columns:
            return [None] * len(block.row_numbers)
        return block.columns[self.role_columns["image"]].to_pylist()

    def _image_paths(self, block: Block) -> list[str]:
        """Return the path of each row's image, as the table writes it or the layout builds it."""
        if self.path_layout:
            texts_by_field = {
                field: to_names(block.columns[index], _path_text)
                for field, index in self._layout_columns.items()
            }
            return [
                self.path_layout.fill(
                    {field: texts[row] for field, texts in texts_by_field.items()}
                )
                for row in range(len(block.row_numbers))
            ]
        role = "path" if "path" in self.role_columns else "image"
        return [_path_text(cell) for cell in block.columns[self.role_columns[role]].to_pylist()]

    def _find_role_columns(self, roles: Iterable[str]) -> dict[str, int]:
        """Return the index of each role's column, for the roles that have one not ignored."""
        columns = self.options.columns
        names = {role: columns.get(role, role) for role in roles}
        # A column that is merely named "text" may hold categories, which `text_columns` judges.
        if "text" in columns:
            names["text"] = columns["text"]
        has_content = self.columns_named(("path", "image", "features")) - self.ignored_columns
        if "path" in names and not (has_content or "path" in columns or "features" in columns):
            names["path"] = HUGGING_FACE_PATH_COLUMN

        role_columns = {}
        for role, name in names.items():
            if column_key(name) not in self.index_by_key:
                continue
            indices = sorted(self.columns_named([name]) - self.ignored_columns)
            if len(indices) > 1:
                raise DgflowError(
                    f"{self.file.path} has {len(indices)} columns named '{name}', and only one can "
                    f"be the {role}. Rename or delete the others."
                )
            if indices:
                role_columns[role] = indices[0]
        return role_columns

    def _find_layout_column(self, field: str) -> int:
        """Return the index of the column that fills one of the layout's fields.

        A field names a column or its role, and `{index}` is the column that has no name.
        """
        key = column_key(field)
        if key in self.index_by_key:
            return self.index_by_key[key]
        if key == "index" and "" in self.index_by_key:
            return self.index_by_key[""]
        if key in self.role_columns:
            return self.role_columns[key]
        advice = suggest(field, self.header[:MAX_COLUMNS_SUGGESTED])
        raise DgflowError(f"{self.file.path} has no column '{field}' for the layout. {advice}")


def _path_text(cell: object) -> str:
    """Return a cell as a path with forward slashes. Unlike `cell_text`, keep its Unicode form."""
    if isinstance(cell, dict):
        cell = cell.get("path")
    if isinstance(cell, bytes) or not cell_text(cell):
        return ""
    return str(cell).strip().replace("\\", "/")
