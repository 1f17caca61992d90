"""Reads parquet and Arrow files, with the class names that Hugging Face keeps in them."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dgflow.core.errors import DgflowError

ROWS_AT_A_TIME = 64


class ColumnarFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            schema = self._opened()[0]
        except (OSError, ValueError) as error:
            kind = path.suffix[1:].casefold()
            raise DgflowError(f"{path} is damaged or is not {kind}: {error}") from error
        self.header: list[str] = schema.names
        described = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
        features = described.get("info", {}).get("features", {})
        # −1 marks an example without a label.
        self._class_names = {
            column: {-1: "-1", **dict(enumerate(feature["names"]))}
            for column, feature in features.items()
            if isinstance(feature, dict) and "names" in feature
        }

    def rows(self) -> Iterator[tuple[int, list[Any]]]:
        number = 0
        try:
            for batch in self._opened()[1]:
                for start in range(0, len(batch), ROWS_AT_A_TIME):
                    for cells in zip(*self._columns(batch[start:][:ROWS_AT_A_TIME]), strict=True):
                        number += 1
                        yield number, list(cells)
        except (OSError, ValueError) as error:
            raise DgflowError(f"{self.path} is damaged: {error}") from error

    def decimal_mark(self, columns: list[int]) -> str:
        return "."

    def _columns(self, batch: Any) -> Iterator[list[Any]]:
        for name, column in zip(self.header, batch.columns, strict=True):
            values, names = column.to_pylist(), self._class_names.get(name)
            yield list(map(names.get, values)) if names else values

    def _opened(self) -> tuple[Any, Iterator[Any]]:
        """The schema, and the batches."""
        import pyarrow as pa
        import pyarrow.parquet as pq

        if self.path.suffix.casefold() == ".arrow":
            stream = pa.ipc.open_stream(pa.OSFile(str(self.path)))
            return stream.schema, iter(stream)
        file = pq.ParquetFile(self.path, buffer_size=2**20, pre_buffer=False)
        return file.schema_arrow, file.iter_batches(ROWS_AT_A_TIME, use_threads=False)
