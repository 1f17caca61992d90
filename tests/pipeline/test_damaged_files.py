"""Whichever byte of a stored result is damaged, it is read as it was written or is refused."""

import numpy as np
import pyarrow as pa
import pytest

from dgflow.core.errors import DgflowError
from dgflow.core.parquet import read_chunks, read_metadata, to_column, write_parquet
from dgflow.core.store import (
    FORMAT_VERSION,
    array_names,
    read_arrays,
    read_json,
    write_arrays,
    write_json,
)

HEADER = {"format_version": FORMAT_VERSION, "accuracy": 0.75, "by_seed": {2: 0.5, 10: 1}}
VALUES = np.random.default_rng(0).normal(size=(700, 3)).astype(np.float32)


def write_header(path):
    write_json(path, HEADER)


def read_fields(path):
    header = read_json(path)
    return [header.get(name) for name in HEADER]


def write_run(path):
    write_arrays(path, HEADER, {"coef": VALUES, "mean": VALUES[0], "scale": VALUES[1]})


def read_run(path):
    header, arrays = read_arrays(path, array_names(path))
    return header, {name: array.tolist() for name, array in arrays.items()}


def write_features(path):
    columns = {"id": list("abcd"), "label": list("xyxy"), "features": to_column(VALUES[:4])}
    table = pa.table(columns)
    write_parquet(path, HEADER, [table[:3], table[3:]], lambda: {"seconds": 2.5})


def read_features(path):
    chunks = read_chunks(path, ["id", "label", "features"])
    return read_metadata(path), [chunk.to_pylist() for chunk in chunks]


FORMATS = {
    "json": (write_header, read_fields),
    "npz": (write_run, read_run),
    "parquet": (write_features, read_features),
}


@pytest.mark.slow
@pytest.mark.parametrize("suffix", FORMATS)
def test_no_flipped_bit_changes_what_is_read(tmp_path, suffix):
    write, read = FORMATS[suffix]
    path = tmp_path / f"result.{suffix}"
    write(path)
    content = path.read_bytes()
    expected = read(path)

    rng = np.random.default_rng(0)
    misread_at = []
    n_refused = 0
    # The middle of the .npz file is the numbers of one array, of which a sample is enough.
    positions = [at for at in range(len(content)) if not 1000 < at < 8000 or at % 100 == 0]
    for position in positions:
        damaged = bytearray(content)
        damaged[position] ^= 1 << rng.integers(8)
        path.write_bytes(damaged)
        try:
            if read(path) != expected:
                misread_at.append(position)
        except DgflowError as error:
            assert "delete" in str(error)
            n_refused += 1
    assert misread_at == []
    assert n_refused > len(positions) / 3
