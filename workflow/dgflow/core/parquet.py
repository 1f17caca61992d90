"""Read and write Parquet files with a header, one row group at a time to bound the memory used."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from dgflow.core.files import atomic
from dgflow.core.store import Json, reading, require_known_version

# Parquet has checksums for its pages of data, but none for the footer that describes them. So the
# footer holds its own SHA-256, which is taken while this blank stands in its place.
BLANK_CHECKSUM = b"checksum of the footer".ljust(64, b".")
# A file ends with four bytes for the length of its footer, and then the four letters PAR1.
TRAILER_BYTES = 8


def write_parquet(
    path: Path, header: Json, chunks: Iterable[pa.Table], totals: Callable[[], Json] = dict
) -> None:
    """Write a table that arrives in chunks.

    Parameters
    ----------
    path
        The file, which appears only once it is complete.
    header
        The header, which is stored in the file's metadata.
    chunks
        One or more tables with the same schema.
    totals
        A function that returns the header fields that are known only after the last chunk.
    """
    remaining = iter(chunks)
    first = next(remaining)
    schema = first.schema.with_metadata({"dgflow": json.dumps(header)})
    options = {"write_page_checksum": True, "write_statistics": False, "use_dictionary": ["label"]}
    with atomic(path) as draft:
        with pq.ParquetWriter(draft, schema, **options) as writer:
            writer.write_table(first)
            for chunk in remaining:
                writer.write_table(chunk)
            writer.add_key_value_metadata(
                {"dgflow_totals": json.dumps(totals()), "dgflow_checksum": BLANK_CHECKSUM}
            )
        _fill_in_checksum(draft)


def read_metadata(path: Path) -> Json:
    """Return the stored header, together with its totals and the number of `rows`."""
    with reading(path):
        stored = pq.read_metadata(path)
        header = json.loads(stored.metadata[b"dgflow"])
        require_known_version(path, header)
        if checksum := stored.metadata.get(b"dgflow_checksum"):
            _verify_footer(path, checksum)
        totals = json.loads(stored.metadata[b"dgflow_totals"])
        return header | totals | {"rows": stored.num_rows}


def column_names(path: Path) -> list[str]:
    """Return the names of the file's columns."""
    with reading(path):
        return pq.read_schema(path).names


def read_chunks(
    path: Path, columns: list[str] | None = None, first_row: int = 0
) -> Iterator[pa.Table]:
    """Yield the file's row groups, verifying their checksums.

    Parameters
    ----------
    path
        The file.
    columns
        The columns to read. By default, all of them are read.
    first_row
        The number of rows to leave out at the start.
    """
    n_rows = read_metadata(path)["rows"]  # This refuses a file of an unknown format version.
    with reading(path), pq.ParquetFile(path, page_checksum_verification=True) as stored:
        start = 0
        for index in range(stored.num_row_groups):
            length = stored.metadata.row_group(index).num_rows
            if start < first_row and start + length <= first_row:
                start += length
                continue
            chunk = stored.read_row_group(index, columns, use_threads=False)
            yield chunk.slice(max(first_row - start, 0))
            start += len(chunk)
        if start != n_rows:
            raise ValueError("some of its rows are missing")


def to_column(vectors: NDArray[Any]) -> pa.Array:
    """Convert a matrix of shape (rows, width) to a column of fixed-size lists of float32."""
    values = pa.array(np.ascontiguousarray(vectors, dtype=np.float32).ravel())
    return pa.FixedSizeListArray.from_arrays(values, vectors.shape[1])


def to_matrix(column: pa.ChunkedArray) -> NDArray[np.float32]:
    """Convert a column of fixed-size lists to a matrix of shape (rows, width)."""
    return column.combine_chunks().flatten().to_numpy().reshape(len(column), -1)


def _fill_in_checksum(path: Path) -> None:
    with path.open("r+b") as file:
        footer = _read_footer(file)
        checksum = hashlib.sha256(footer).hexdigest().encode()
        file.seek(-len(footer), os.SEEK_CUR)
        file.write(footer.replace(BLANK_CHECKSUM, checksum))


def _verify_footer(path: Path, checksum: bytes) -> None:
    with path.open("rb") as file:
        footer = _read_footer(file).replace(checksum, BLANK_CHECKSUM)
    if hashlib.sha256(footer).hexdigest().encode() != checksum:
        raise ValueError("its checksum does not match")


def _read_footer(file: BinaryIO) -> bytes:
    file.seek(-TRAILER_BYTES, os.SEEK_END)
    length = int.from_bytes(file.read(4), "little")
    file.seek(-TRAILER_BYTES - length, os.SEEK_END)
    return file.read(length)
