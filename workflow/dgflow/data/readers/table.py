"""Reads a CSV, TSV or parquet table of image paths, embedded images or ready features."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dgflow.core.errors import DgflowError, suggest
from dgflow.core.names import tidy
from dgflow.data.example import Example, Reading
from dgflow.data.readers.delimited import DelimitedFile

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".parquet")
ROLES = ("domain", "label", "group", "id", "path", "image", "features")
_INDEX_COLUMN = re.compile(r"|index|unnamed:_\d+|__index_level_\d+__")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)


def column_key(name: str) -> str:
    return re.sub(r"\s+", "_", tidy(name).casefold())


class ParquetFile:
    """A parquet table, with the face of a `DelimitedFile`."""

    def __init__(self, path: Path) -> None:
        import pyarrow.parquet as pq

        self.path = path
        try:
            self._file = pq.ParquetFile(path, buffer_size=2**20, pre_buffer=False)
        except (OSError, ValueError) as error:
            raise DgflowError(f"{path} is damaged or is not parquet: {error}") from error
        schema = self._file.schema_arrow
        self.header: list[str] = schema.names
        described = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
        features = described.get("info", {}).get("features", {})
        self._class_names = {
            column: dict(enumerate(feature["names"]))
            for column, feature in features.items()
            if isinstance(feature, dict) and "names" in feature
        }

    def rows(self) -> Iterator[tuple[int, list[Any]]]:
        number = 0
        try:
            for batch in self._file.iter_batches(batch_size=64, use_threads=False):
                columns = [column.to_pylist() for column in batch.columns]
                for index, name in enumerate(self.header):
                    if name in self._class_names:
                        columns[index] = [self._class_names[name].get(v) for v in columns[index]]
                for cells in zip(*columns, strict=True):
                    number += 1
                    yield number, list(cells)
        except (OSError, ValueError) as error:
            raise DgflowError(f"{self.path} is damaged: {error}") from error

    def decimal_mark(self, columns: list[int]) -> str:
        return "."


class ExampleTable:
    """A table whose columns have been given their roles. Without `labelled`, none is required."""

    def __init__(
        self, path: Path, reading: Reading, labelled: bool = True, features: Sequence[str] = ()
    ) -> None:
        self.path, self.reading = path, reading
        names = {role: column_key(reading.columns.get(role, role)) for role in ROLES}
        telling = {*names.values(), *map(column_key, features)}
        self._file = (
            ParquetFile(path)
            if path.suffix.casefold() == ".parquet"
            else DelimitedFile(path, lambda cells: len(telling & set(map(column_key, cells))))
        )
        self._header = [tidy(name) for name in self._file.header]
        keys = [column_key(name) for name in self._header]
        for key, count in Counter(keys).items():
            if key and count > 1:
                raise DgflowError(f"{path} has {count} columns named '{key}'.")
        self.roles = {role: keys.index(name) for role, name in names.items() if name in keys}
        for role in ("domain", "label", *reading.columns) if labelled else ():
            if role not in self.roles:
                raise DgflowError(
                    f"{path} has no column '{reading.columns.get(role, role)}'. "
                    f"{suggest(names[role], self._header[:20])} "
                    f"Name it in the dataset's `columns: {{{role}: NAME}}`."
                )
        ignored = {*map(column_key, reading.ignore_columns), *ROLES, *names.values()}
        self._feature_columns = [
            index
            for index, key in enumerate(keys)
            if key not in ignored and not _INDEX_COLUMN.fullmatch(key)
        ]
        if self.roles.keys() & {"path", "image", "features"}:
            self._feature_columns = []
        elif features:
            if missing := [name for name in features if column_key(name) not in keys]:
                raise DgflowError(f"{path} lacks the feature columns {', '.join(missing[:10])}.")
            self._feature_columns = [keys.index(column_key(name)) for name in features]
        elif not self._feature_columns:
            raise DgflowError(f"{path} has neither a 'path' column nor feature columns.")
        reading.feature_names = [self._header[index] for index in self._feature_columns]
        self._decimal = reading.decimal or (
            self._file.decimal_mark(self._feature_columns) if self._feature_columns else "."
        )

    def rows(self) -> Iterator[tuple[str, list[Any]]]:
        """Each row, after a phrase that locates it in a message."""
        width = len(self._header)
        for number, cells in self._file.rows():
            where = f"{self.path.name}, row {number}"
            if any(str(cell).strip() for cell in cells[width:]):
                self.reading.problems.add(f"{where} has {len(cells)} cells, the header {width}")
            else:
                yield where, cells + [""] * (width - len(cells))

    def text(self, cells: list[Any], role: str) -> str:
        value = cells[self.roles[role]] if role in self.roles else None
        return "" if value is None or value != value else tidy(value)

    def content(self, where: str, cells: list[Any]) -> Path | bytes | NDArray[np.float32] | None:
        """The row's image or features; None, with a problem reported, if it has none."""
        image = cells[self.roles["image"]] if "image" in self.roles else None
        if isinstance(image, dict):
            image = image.get("bytes") or image.get("path")
        if isinstance(image, bytes):
            return image
        if self.roles.keys() & {"path", "image"}:
            written = cells[self.roles["path"]] if "path" in self.roles else image
            path = Path(str(written or "").strip().replace("\\", "/"))
            if path.name:
                return path
            self.reading.problems.add(f"{where} has no image")
            return None
        if "features" in self.roles:
            vector = cells[self.roles["features"]]
            values = vector if isinstance(vector, list) and vector else [vector]
            return self._numbers(where, values, [f"features[{i}]" for i in range(len(values))])
        values = [cells[index] for index in self._feature_columns]
        return self._numbers(where, values, self.reading.feature_names)

    def identifier(self, cells: list[Any]) -> str:
        image = cells[self.roles["image"]] if "image" in self.roles else None
        embedded = image.get("path") if isinstance(image, dict) else None
        return (
            self.text(cells, "id") or self.text(cells, "path").replace("\\", "/") or embedded or ""
        )

    def _numbers(
        self, where: str, values: list[Any], names: list[str]
    ) -> NDArray[np.float32] | None:
        numbers = np.array([self._number(value) for value in values])
        with np.errstate(over="ignore"):
            vector = numbers.astype(np.float32)
        faulty = np.flatnonzero(~np.isfinite(vector))
        for index in faulty[:3]:
            shown = "" if values[index] is None else str(values[index]).strip()
            fault = f"'{shown}' is not a finite number" if shown else "the feature is empty"
            if len(shown) > 3 and not re.search(r"\d", shown):
                fault += " (a column that is no feature goes in `ignore_columns`)"
            self.reading.problems.add(f"{where}, column '{names[index]}': {fault}")
        return None if len(faulty) else vector

    def _number(self, value: object) -> float:
        if not isinstance(value, str):
            try:
                return float(value)  # type: ignore[arg-type]
            except TypeError:
                return np.nan
        text = value.strip().replace("−", "-")
        if self._decimal == ",":
            text = "" if "." in text else text.replace(",", ".")
        return float(text) if _NUMBER.fullmatch(text) else np.nan


def read_tables(paths: Sequence[Path], reading: Reading) -> Iterator[Example]:
    """Reads one table, or the shards of one."""
    seen: Counter[str] = Counter()
    for path in paths:
        # By name, so that a shard with its columns in another order mixes up no features.
        table = ExampleTable(path, reading, features=reading.feature_names)
        for where, cells in table.rows():
            domain, label = table.text(cells, "domain"), table.text(cells, "label")
            if not domain or not label:
                reading.problems.add(f"{where} has no {'label' if domain else 'domain'}")
                continue
            domain = reading.domain(domain)
            seen[domain] += 1
            if reading.wants(domain) and (content := table.content(where, cells)) is not None:
                name = table.identifier(cells) or f"{domain}/{seen[domain]}"
                yield Example(
                    domain, reading.name(label), name, content, table.text(cells, "group")
                )
