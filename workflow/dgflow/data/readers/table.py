"""Give a table's columns their roles, and read each row's image or features.

A role is what a column means to dgflow, such as the example's `domain` or `label`. A column has a
role if it is named after it, or if the dataset's `columns` setting assigns it. The remaining
columns are features, unless the table lists images.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image

from dgflow.core.errors import DgflowError, suggest
from dgflow.core.names import tidy
from dgflow.data.example import Reading, TableOptions
from dgflow.data.readers.delimited import HeaderScorer
from dgflow.data.readers.layout import PathPattern
from dgflow.data.readers.numbers import parse_list, parse_number, to_feature_vector
from dgflow.data.readers.table_formats import TableFile
from dgflow.data.readers.walking import match_spelling_on_disk

# `path` is an image's file, `image` is the image itself, and `features` is a list of numbers.
ROLES = ("domain", "label", "group", "id", "path", "image", "features")
HUGGING_FACE_PATH_COLUMN = "file_name"
MAX_COLUMNS_SUGGESTED = 20
MAX_MISSING_COLUMNS_SHOWN = 10

# pandas, R and spreadsheets give a column of row numbers one of these names, or none at all.
_ROW_NUMBER_KEY = re.compile(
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
        return key not in reserved_keys and not _ROW_NUMBER_KEY.fullmatch(key)

    return could_be_feature


def cell_text(cell: object) -> str:
    """Return a cell as normalized text, which is empty for a missing value."""
    return "" if _is_missing(cell) else tidy(cell)


class ExampleTable:
    """A table whose columns have their roles, so that each row can be read as an example.

    Parameters
    ----------
    file : TableFile
        The table's header and rows.
    reading : Reading
        The options, and the place for messages. Its `feature_names` are set to this table's.
    feature_names : sequence of str
        The feature columns that the table must have. If empty, every column that could be a
        feature is taken.
    roles : sequence of str
        The roles to look for.
    path_layout : PathPattern, optional
        A layout that builds each image's path from the row's cells.

    Attributes
    ----------
    role_columns : dict of str to int
        The index of each role's column, for the roles that the table has.
    feature_columns : list of int
        The indices of the columns that each hold one feature.
    """

    def __init__(
        self,
        file: TableFile,
        reading: Reading,
        feature_names: Sequence[str] = (),
        roles: Sequence[str] = ROLES,
        path_layout: PathPattern | None = None,
    ) -> None:
        self.file = file
        self.reading = reading
        self.path_layout = path_layout
        self.header = [tidy(name) for name in file.header]
        self._keys = [column_key(name) for name in self.header]
        self._require_distinct_names()

        self.role_columns = _find_role_columns(self._keys, roles, reading.table)
        layout_fields = path_layout.fields if path_layout else []
        self._layout_columns = {field: self._find_layout_column(field) for field in layout_fields}

        self.feature_columns: list[int] = []
        if self.lists_images or "features" in self.role_columns:
            self.set_feature_columns([])
        elif feature_names:
            self.set_feature_columns(self._find_columns(feature_names))
        else:
            self._detect_feature_columns()

        if reading.decimal:
            self.decimal_mark = reading.decimal
        elif self.feature_columns:
            self.decimal_mark = file.decimal_mark(self.feature_columns)
        else:
            self.decimal_mark = "."

    @property
    def lists_images(self) -> bool:
        """Return whether the examples are images, and not ready features."""
        has_image_column = "path" in self.role_columns or "image" in self.role_columns
        return has_image_column or self.path_layout is not None

    def set_feature_columns(self, columns: list[int]) -> None:
        """Take these columns as the features, and record their names in the reading."""
        self.feature_columns = columns
        self.reading.feature_names = [self.header[index] for index in columns]

    def rows(self) -> Iterator[tuple[str, list[Any]]]:
        """Yield each row's location, such as "north.csv, row 7", and its cells.

        A row that is shorter than the header is padded with empty cells.
        """
        for row_number, cells in self.file.rows():
            padding = [""] * (len(self.header) - len(cells))
            yield f"{self.file.path.name}, row {row_number}", cells + padding

    def check_width(self, location: str, cells: list[Any]) -> bool:
        """Return whether a row ends where the header does, and record a problem if not."""
        width = len(self.header)
        if any(str(cell).strip() for cell in cells[width:]):
            problem = f"{location} has {len(cells)} cells, the header {width}"
            self.reading.problems.add(problem, topic="too many cells")
            return False
        return True

    def role_text(self, cells: list[Any], role: str) -> str:
        """Return a row's text for a role, or "" if the table has no column for that role."""
        if role not in self.role_columns:
            return ""
        return cell_text(cells[self.role_columns[role]])

    def example_id(self, cells: list[Any]) -> str:
        """Return a row's id, or else the path of its image, or else ""."""
        explicit_id = self.role_text(cells, "id")
        if explicit_id:
            return explicit_id
        if self.path_layout or "path" in self.role_columns:
            return tidy(self._image_path(cells))
        image_cell = self._image_cell(cells)
        if isinstance(image_cell, dict):
            return image_cell.get("path") or ""
        return ""

    def content(self, location: str, cells: list[Any]) -> Any:
        """Return a row's image, the path of its image, or its feature vector.

        A path is relative to the table's folder. If the row has no usable content, a problem is
        recorded and None is returned.
        """
        if not self.lists_images:
            return self._feature_vector(location, cells)

        image = self._image_cell(cells)
        if isinstance(image, dict):
            image = image.get("bytes")
        if isinstance(image, bytes | Image):
            return image

        path = Path(self._image_path(cells))
        if not path.name:
            self.reading.problems.add(f"{location} has no image", topic="no image")
            return None
        return match_spelling_on_disk(self.file.path.parent, path)

    def _feature_vector(self, location: str, cells: list[Any]) -> NDArray[np.float32] | None:
        """Return a row's features, or None if one of them is not a finite number."""
        if "features" in self.role_columns:
            list_cell = cells[self.role_columns["features"]]
            feature_cells = parse_list(list_cell) or [list_cell]
        else:
            feature_cells = [cells[index] for index in self.feature_columns]
        numbers = np.array([parse_number(cell, self.decimal_mark) for cell in feature_cells])
        return to_feature_vector(
            numbers, feature_cells, location, self.reading, self.reading.feature_names
        )

    def _image_cell(self, cells: list[Any]) -> Any:
        """Return a row's `image` cell, if any. Hugging Face stores `{"bytes": …, "path": …}`."""
        if "image" not in self.role_columns:
            return None
        return cells[self.role_columns["image"]]

    def _image_path(self, cells: list[Any]) -> str:
        """Return the path of a row's image, as the table writes it or the layout builds it."""
        if self.path_layout:
            values = {
                field: _path_text(cells[index]) for field, index in self._layout_columns.items()
            }
            return self.path_layout.fill(values)

        role = "path" if "path" in self.role_columns else "image"
        cell = cells[self.role_columns[role]]
        if isinstance(cell, dict):
            cell = cell.get("path")
        return _path_text(cell)

    def _require_distinct_names(self) -> None:
        """Raise an error if two columns have the same name."""
        for key, count in Counter(self._keys).items():
            if key and count > 1:
                raise DgflowError(f"{self.file.path} has {count} columns named '{key}'.")

    def _find_columns(self, feature_names: Sequence[str]) -> list[int]:
        """Return the indices of these feature columns, or raise an error if some are missing."""
        missing_names = [name for name in feature_names if column_key(name) not in self._keys]
        if missing_names:
            names = ", ".join(missing_names[:MAX_MISSING_COLUMNS_SHOWN])
            raise DgflowError(f"{self.file.path} lacks the feature columns {names}.")
        return [self._keys.index(column_key(name)) for name in feature_names]

    def _find_layout_column(self, field: str) -> int:
        """Return the index of the column that fills one of the layout's fields.

        A field names a column or its role, and `{index}` is the column that has no name.
        """
        key = column_key(field)
        if key in self._keys:
            return self._keys.index(key)
        if key == "index" and "" in self._keys:
            return self._keys.index("")
        if key in self.role_columns:
            return self.role_columns[key]
        advice = suggest(field, self.header[:MAX_COLUMNS_SUGGESTED])
        raise DgflowError(f"{self.file.path} has no column '{field}' for the layout. {advice}")

    def _detect_feature_columns(self) -> None:
        """Take every column that could be a feature, or else one column that holds lists.

        A column of lists is taken alone if it is the only one, and if its first list has more
        entries than there are other candidate columns.
        """
        could_be_feature = make_feature_filter(self.reading.table)
        kept_keys = column_keys(self.reading.keep_columns) - column_keys(
            self.reading.ignore_columns
        )
        candidates = []
        for index, name in enumerate(self.header):
            is_kept = self._keys[index] in kept_keys and index != self.role_columns.get("label")
            if is_kept or could_be_feature(name):
                candidates.append(index)

        _, first_row = next(self.rows(), ("", []))
        list_lengths = {}
        if first_row:
            for index in candidates:
                entries = parse_list(first_row[index])
                if entries:
                    list_lengths[index] = len(entries)

        if len(list_lengths) == 1:
            index, length = list_lengths.popitem()
            if length >= len(candidates):
                self.role_columns["features"] = index
                self.reading.notes.add(f"the features are the column '{self.header[index]}' alone")
                candidates = []
        self.set_feature_columns(candidates)


def _find_role_columns(
    keys: Sequence[str], roles: Iterable[str], options: TableOptions
) -> dict[str, int]:
    """Return the index of each role's column, for the roles that have one which is not ignored."""
    usable_keys = set(keys) - column_keys(options.ignore_columns)
    key_by_role = {role: column_key(options.columns.get(role, role)) for role in roles}

    has_content_column = any(key in usable_keys for key in ("path", "image", "features"))
    user_named_content = "path" in options.columns or "features" in options.columns
    if "path" in key_by_role and not has_content_column and not user_named_content:
        key_by_role["path"] = HUGGING_FACE_PATH_COLUMN
    return {role: keys.index(key) for role, key in key_by_role.items() if key in usable_keys}


def _path_text(cell: object) -> str:
    """Return a cell as a path with forward slashes. Unlike `cell_text`, keep its Unicode form."""
    return "" if _is_missing(cell) else str(cell).strip().replace("\\", "/")


def _is_missing(cell: object) -> bool:
    """Return whether a cell is None or NaN, which is the only value that differs from itself."""
    return cell is None or cell != cell
