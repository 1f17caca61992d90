"""Read the tables that are already held a column at a time: Parquet, Arrow and data frames."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from dgflow.data.readers.formats.base import (
    BYTES_PER_CELL,
    Block,
    TableFile,
    number_blocks,
    reading_as,
    rows_per_block,
    to_arrow,
)

ARROW_FILE_SIGNATURE = b"ARROW1"
PARQUET_BUFFER_BYTES = 2**20
# A column of bytes or records may hold whole images, so it is read only a few rows at a time.
ROWS_WITH_IMAGES = 64
# Hugging Face gives this class number to an example that has no label.
UNLABELLED = -1


class ColumnarFile(TableFile):
    """A Parquet file, or an Arrow file or stream.

    The categories that pandas or Hugging Face declare in its metadata become dictionary arrays.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._format = path.suffix.removeprefix(".").casefold()
        with reading_as(path, self._format), pa.OSFile(str(path)) as file:
            schema, _ = self._open(file)
            self._class_names = _hugging_face_class_names(schema)
            self._categoricals = _pandas_categoricals(schema)
        self.header = schema.names

    def blocks(self) -> Iterator[Block]:
        """Yield the rows in blocks."""
        with reading_as(self.path, self._format), pa.OSFile(str(self.path)) as file:
            _, batches = self._open(file)
            yield from number_blocks(self._restore_categories(batch) for batch in batches)

    def _open(self, file: pa.NativeFile) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
        """Return the file's schema, and its rows in batches of the size of a block."""
        if self._format == "parquet":
            parquet = pq.ParquetFile(file, buffer_size=PARQUET_BUFFER_BYTES, pre_buffer=False)
            schema = parquet.schema_arrow
            n_rows = _batch_size(schema, _parquet_bytes_per_row(parquet.metadata))
            return schema, parquet.iter_batches(n_rows, use_threads=False)
        if file.read_at(len(ARROW_FILE_SIGNATURE), 0) == ARROW_FILE_SIGNATURE:
            reader = pa.ipc.open_file(file)
            batches = map(reader.get_batch, range(reader.num_record_batches))
            return reader.schema, _split_batches(batches)
        file.seek(0)
        stream = pa.ipc.open_stream(file)
        return stream.schema, _split_batches(stream)

    def _restore_categories(self, batch: pa.RecordBatch) -> list[pa.Array]:
        """Return a batch's columns, with a dictionary array for each declared category."""
        columns = []
        for name, column in zip(self.header, batch.columns, strict=True):
            if name in self._class_names and pa.types.is_integer(column.type):
                names = self._class_names[name]
                positions = pc.index_in(column, pa.array([*range(len(names)), UNLABELLED]))
                column = pa.DictionaryArray.from_arrays(positions, [*names, str(UNLABELLED)])
            elif name in self._categoricals:
                column = column.dictionary_encode()
            columns.append(column)
        return columns


def _parquet_bytes_per_row(metadata: pq.FileMetaData) -> float:
    """Estimate the memory that a row takes, from the file's first group of rows."""
    if metadata.num_rows == 0:
        return 0
    group = metadata.row_group(0)
    n_values = sum(group.column(index).num_values for index in range(group.num_columns))
    return max(group.total_byte_size, BYTES_PER_CELL * n_values) / max(group.num_rows, 1)


def _split_batches(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Cut the batches of an Arrow file, which are as large as it was written in, into blocks."""
    for batch in batches:
        n_rows = _batch_size(batch.schema, batch.nbytes / max(len(batch), 1))
        for start in range(0, len(batch), n_rows):
            yield batch.slice(start, n_rows)


def _batch_size(schema: pa.Schema, bytes_per_row: float) -> int:
    """Return the number of rows to read at a time."""
    for kind in schema.types:
        if pa.types.is_struct(kind) or pa.types.is_binary(kind) or pa.types.is_large_binary(kind):
            return ROWS_WITH_IMAGES
    return rows_per_block(len(schema), bytes_per_row / max(len(schema), 1))


def _hugging_face_class_names(schema: pa.Schema) -> dict[str, list[str]]:
    """Return the names of the classes, for each column that has them in the metadata."""
    metadata = schema.metadata or {}
    description = json.loads(metadata.get(b"huggingface", "{}"))
    features = description.get("info", {}).get("features", {})
    return {
        column: [str(name) for name in feature["names"]]
        for column, feature in features.items()
        if isinstance(feature, dict) and "names" in feature
    }


def _pandas_categoricals(schema: pa.Schema) -> set[str]:
    """Return the columns that were categorical in pandas. Parquet restores only those of text."""
    columns = (schema.pandas_metadata or {}).get("columns", [])
    return {column["name"] for column in columns if column["pandas_type"] == "categorical"}


class DataFrameTable(TableFile):
    """An adapter that lets a pandas data frame be read like a table in a file."""

    def __init__(self, frame: Any) -> None:
        self.path = Path("the data frame")  # Messages show this where they would name a file.
        self.header = [str(name) for name in frame.columns]
        self._frame = frame

    def blocks(self) -> Iterator[Block]:
        """Yield the rows in blocks."""
        n_rows = rows_per_block(len(self.header))
        starts = range(0, len(self._frame), n_rows)
        parts = (self._frame.iloc[start : start + n_rows] for start in starts)
        return number_blocks(frame_columns(part) for part in parts)


def frame_columns(frame: Any) -> list[pa.Array]:
    """Return the columns of a pandas data frame as Arrow arrays."""
    return [_series_to_arrow(series) for _, series in frame.items()]


def _series_to_arrow(series: Any) -> pa.Array:
    """Return a pandas series as an Arrow array, in which every kind of missing value is null."""
    if series.dtype != object:
        # Arrow has no type for a sparse series, or for categories of mixed types.
        with suppress(pa.ArrowException, TypeError):
            array = pa.array(series)
            # These types of pandas's own, such as intervals, are taken as text below.
            if not isinstance(array.type, pa.BaseExtensionType):
                return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
    return to_arrow(series.to_numpy(dtype=object, na_value=None).tolist())
