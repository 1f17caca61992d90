"""Reads a CSV, TSV or parquet table of image paths, embedded images or ready features."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image

from dgflow.core.errors import DgflowError, suggest
from dgflow.core.names import tidy
from dgflow.data.example import Example, Reading, TableOptions
from dgflow.data.readers.delimited import DelimitedFile

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".parquet")
ROLES = ("domain", "label", "group", "id", "path", "image", "features")
_INDEX_COLUMN = re.compile(r"|index|unnamed:_\d+|__index_level_\d+__")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)


def column_key(name: str) -> str:
    return re.sub(r"\s+", "_", tidy(name).casefold())


def count_of(names: Iterable[str]) -> Callable[[list[str]], int]:
    """Rates a row as a header, by how many of these names it holds."""
    keys = set(map(column_key, names))
    return lambda cells: len(keys.intersection(map(column_key, cells)))


def feature_test(options: TableOptions) -> Callable[[str], bool]:
    """Tells by a column's key whether it could be a feature."""
    taken = {*map(column_key, (*options.ignore_columns, *options.columns.values())), *ROLES}
    return lambda key: key not in taken and not _INDEX_COLUMN.fullmatch(key)


class TableFile(Protocol):
    path: Path
    header: list[str]

    def rows(self) -> Iterator[tuple[int, list[Any]]]: ...

    def decimal_mark(self, columns: list[int]) -> str: ...


def open_table(
    path: Path, score: Callable[[list[str]], int], usual_mark: str | None = None
) -> TableFile:
    is_parquet = path.suffix.casefold() == ".parquet"
    return ParquetFile(path) if is_parquet else DelimitedFile(path, score, usual_mark)


class ParquetFile:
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
        self,
        file: TableFile,
        reading: Reading,
        features: Sequence[str] = (),
        labelled: bool = True,
        roles: Sequence[str] = ROLES,
    ) -> None:
        self._file, self.reading, path = file, reading, file.path
        names = {role: column_key(reading.columns.get(role, role)) for role in roles}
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
        could_be_feature = feature_test(reading.table)
        self._feature_columns = [index for index, key in enumerate(keys) if could_be_feature(key)]
        if self.roles.keys() & {"path", "image", "features"}:
            self._feature_columns = []
        elif features:
            if missing := [name for name in features if column_key(name) not in keys]:
                raise DgflowError(f"{path} lacks the feature columns {', '.join(missing[:10])}.")
            self._feature_columns = [keys.index(column_key(name)) for name in features]
        elif labelled and not self._feature_columns:
            raise DgflowError(f"{path} has neither a 'path' column nor feature columns.")
        reading.feature_names = [self._header[index] for index in self._feature_columns]
        self._decimal = reading.decimal or (
            self._file.decimal_mark(self._feature_columns) if self._feature_columns else "."
        )

    def rows(self) -> Iterator[tuple[str, list[Any]]]:
        """Each row, after a phrase that locates it in a message."""
        for number, cells in self._file.rows():
            padding = [""] * (len(self._header) - len(cells))
            yield f"{self._file.path.name}, row {number}", cells + padding

    def fits(self, where: str, cells: list[Any]) -> bool:
        """Whether the row ends where the header does. If not, that is reported."""
        width = len(self._header)
        if overflows := any(str(cell).strip() for cell in cells[width:]):
            self.reading.problems.add(f"{where} has {len(cells)} cells, the header {width}")
        return not overflows

    def text(self, cells: list[Any], role: str) -> str:
        value = cells[self.roles[role]] if role in self.roles else None
        return "" if value is None or value != value else tidy(value)

    def content(self, where: str, cells: list[Any]) -> Any:
        """The row's image, its path or its features; None, with a problem reported, if none."""
        image = cells[self.roles["image"]] if "image" in self.roles else None
        if isinstance(image, dict):
            image = image.get("bytes") or image.get("path")
        if isinstance(image, bytes | Image):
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
        names = (*(reading.columns.get(role, role) for role in ROLES), *reading.feature_names)
        table = ExampleTable(open_table(path, count_of(names)), reading, reading.feature_names)
        for where, cells in table.rows():
            if not table.fits(where, cells):
                continue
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
