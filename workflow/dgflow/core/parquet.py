"""Stored parquet files, written and read a row group at a time."""

import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from dgflow.core.files import atomic
from dgflow.core.store import Json, checked, reading


def write_parquet(
    path: Path, header: Json, chunks: Iterable[pa.Table], totals: Callable[[], Json] = dict
) -> None:
    """Writes one or more chunks. `totals` gives what is known only after the last of them."""
    remaining = iter(chunks)
    first = next(remaining)
    schema = first.schema.with_metadata({"dgflow": json.dumps(header)})
    options = {"write_page_checksum": True, "write_statistics": False, "use_dictionary": ["label"]}
    with atomic(path) as draft, pq.ParquetWriter(draft, schema, **options) as writer:
        writer.write_table(first)
        for chunk in remaining:
            writer.write_table(chunk)
        writer.add_key_value_metadata({"dgflow_totals": json.dumps(totals())})


def read_metadata(path: Path) -> Json:
    """The header, with the totals and the number of `rows`."""
    with reading(path):
        stored = pq.read_metadata(path)
        header = checked(path, json.loads(stored.metadata[b"dgflow"]))
        return header | json.loads(stored.metadata[b"dgflow_totals"]) | {"rows": stored.num_rows}


def read_chunks(path: Path, columns: list[str] | None = None) -> Iterator[pa.Table]:
    read_metadata(path)
    with reading(path), pq.ParquetFile(path, page_checksum_verification=True) as stored:
        for index in range(stored.num_row_groups):
            yield stored.read_row_group(index, columns, use_threads=False)


def to_column(vectors: NDArray[Any]) -> pa.Array:
    values = pa.array(np.ascontiguousarray(vectors, dtype=np.float32).ravel())
    return pa.FixedSizeListArray.from_arrays(values, vectors.shape[1])


def to_matrix(column: pa.ChunkedArray) -> NDArray[np.float32]:
    return column.combine_chunks().flatten().to_numpy().reshape(len(column), -1)
