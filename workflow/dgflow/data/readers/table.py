"""A table of image paths, embedded images or ready features, whose columns have their roles."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL.Image import Image

from dgflow.core.errors import DgflowError, suggest
from dgflow.core.names import tidy
from dgflow.data.example import Reading
from dgflow.data.readers.columns import ROLES, column_key, feature_test, roles_in
from dgflow.data.readers.layout import PathPattern
from dgflow.data.readers.numbers import as_list, checked, number
from dgflow.data.readers.table_file import TableFile
from dgflow.data.readers.walking import as_on_disk


class ExampleTable:
    def __init__(
        self,
        file: TableFile,
        reading: Reading,
        features: Sequence[str] = (),
        roles: Sequence[str] = ROLES,
        paths: PathPattern | None = None,
    ) -> None:
        """`features` are the columns that it must have. `paths` builds its images' paths."""
        self.file, self.reading, self.paths = file, reading, paths
        self.header = [tidy(name) for name in file.header]
        self._keys = keys = [column_key(name) for name in self.header]
        for key, count in Counter(keys).items():
            if key and count > 1:
                raise DgflowError(f"{file.path} has {count} columns named '{key}'.")
        self.roles = roles_in(keys, reading.table, roles)
        self._fields = {name: self._place_of(name) for name in paths.fields} if paths else {}
        could_be_feature = feature_test(reading.table)
        self.feature_columns = [index for index, key in enumerate(keys) if could_be_feature(key)]
        if self.lists_images or "features" in self.roles:
            self.feature_columns = []
        elif features:
            if missing := [name for name in features if column_key(name) not in keys]:
                names = ", ".join(missing[:10])
                raise DgflowError(f"{file.path} lacks the feature columns {names}.")
            self.feature_columns = [keys.index(column_key(name)) for name in features]
        else:
            self._take_any_list()
        self.decimal = reading.decimal or (
            file.decimal_mark(self.feature_columns) if self.feature_columns else "."
        )
        self.keep_features(self.feature_columns)

    @property
    def lists_images(self) -> bool:
        return bool(self.paths or self.roles.keys() & {"path", "image"})

    def keep_features(self, columns: list[int]) -> None:
        self.feature_columns = columns
        self.reading.feature_names = [self.header[index] for index in columns]

    def rows(self) -> Iterator[tuple[str, list[Any]]]:
        """Each row, after a phrase that locates it in a message."""
        for line, cells in self.file.rows():
            padding = [""] * (len(self.header) - len(cells))
            yield f"{self.file.path.name}, row {line}", cells + padding

    def fits(self, where: str, cells: list[Any]) -> bool:
        """Whether the row ends where the header does. If not, that is reported."""
        width = len(self.header)
        if overflows := any(str(cell).strip() for cell in cells[width:]):
            fault = f"{where} has {len(cells)} cells, the header {width}"
            self.reading.problems.add(fault, topic="too many cells")
        return not overflows

    def text(self, cells: list[Any], role: str) -> str:
        return text_of(cells[self.roles[role]]) if role in self.roles else ""

    def written_path(self, cells: list[Any]) -> str:
        if self.paths:
            return self.paths.filled(lambda name: _as_path(cells[self._fields[name]]))
        written = cells[self.roles["path" if "path" in self.roles else "image"]]
        return _as_path(written.get("path") if isinstance(written, dict) else written)

    def content(self, where: str, cells: list[Any]) -> Any:
        """The row's image, its path or its features; None, with a problem reported, if none."""
        image = cells[self.roles["image"]] if "image" in self.roles else None
        image = image.get("bytes") if isinstance(image, dict) else image
        if isinstance(image, bytes | Image):
            return image
        if self.lists_images:
            if (path := Path(self.written_path(cells))).name:
                return as_on_disk(self.file.path.parent, path)
            self.reading.problems.add(f"{where} has no image", topic="no image")
            return None
        if "features" in self.roles:
            values = as_list(cell := cells[self.roles["features"]]) or [cell]
        else:
            values = [cells[index] for index in self.feature_columns]
        numbers = np.array([number(value, self.decimal) for value in values])
        return checked(numbers, self.reading, where, values, self.reading.feature_names)

    def identifier(self, cells: list[Any]) -> str:
        if name := self.text(cells, "id"):
            return name
        if self.paths or "path" in self.roles:
            return tidy(self.written_path(cells))
        image = cells[self.roles["image"]] if "image" in self.roles else None
        return (image.get("path") if isinstance(image, dict) else None) or ""

    def _place_of(self, field: str) -> int:
        """A layout may call a column by its role, and the one without a name `index`."""
        if (key := column_key(field)) in self._keys:
            return self._keys.index(key)
        if key == "index" and "" in self._keys:
            return self._keys.index("")
        if key in self.roles:
            return self.roles[key]
        advice = suggest(field, self.header[:20])
        raise DgflowError(f"{self.file.path} has no column '{field}' for the layout. {advice}")

    def _take_any_list(self) -> None:
        """The only column of lists is the features, if it outnumbers the other columns."""
        cells = next(self.rows(), ("", []))[1]
        lists = {i: own for i in self.feature_columns if cells and (own := as_list(cells[i]))}
        if len(lists) == 1 and len(*lists.values()) >= len(self.feature_columns):
            (self.roles["features"],), self.feature_columns = lists, []
            self.reading.notes.add(f"the features are the column '{self.header[min(lists)]}' alone")


def text_of(value: object) -> str:
    return "" if value is None or value != value else tidy(value)


def _as_path(value: object) -> str:
    return "" if value is None or value != value else str(value).strip().replace("\\", "/")
