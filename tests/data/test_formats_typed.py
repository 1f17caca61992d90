"""Files that have types of their own keep them, and declared categories stay categories."""

import datetime
import io
import json

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
from PIL import Image

from dgflow.core.errors import DgflowError
from dgflow.data.example import TableOptions
from dgflow.data.readers.formats import DataFrameTable, base, open_table

FRAME = pd.DataFrame({"domain": ["a", "b", "c"], "label": [1, 0, 1], "x": [1.5, None, -2.0]})
CELLS = {"domain": ["a", "b", "c"], "label": [1, 0, 1], "x": [1.5, None, -2.0]}


def opened(path):
    return open_table(path, lambda cells: len({"domain", "label"} & set(cells)), TableOptions())


def cells(table):
    columns = {name: [] for name in table.header}
    for block in table.blocks():
        for name, column in zip(table.header, block.columns, strict=True):
            columns[name] += column.to_pylist()
    return columns


def categories(table):
    columns = zip(table.header, next(table.blocks()).columns, strict=True)
    return [name for name, column in columns if pa.types.is_dictionary(column.type)]


def write_stream(frame, path):
    table = pa.Table.from_pandas(frame)
    with pa.ipc.new_stream(path, table.schema) as stream:
        stream.write(table)


WRITERS = {
    "t.parquet": pd.DataFrame.to_parquet,
    "file.arrow": pd.DataFrame.to_feather,
    "stream.arrow": write_stream,
    "t.feather": pd.DataFrame.to_feather,
    "t.dta": lambda frame, path: frame.to_stata(path, write_index=False),
    "t.sav": pyreadstat.write_sav,
    "t.zsav": lambda frame, path: pyreadstat.write_sav(frame, path, compress=True),
    "t.xpt": pyreadstat.write_xport,
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_gives_the_same_cells_in_blocks_of_any_size(tmp_path, monkeypatch, name):
    WRITERS[name](pd.concat([FRAME] * 8, ignore_index=True), tmp_path / name)
    expected = {column: values * 8 for column, values in CELLS.items()}
    assert cells(opened(tmp_path / name)) == expected
    assert str(cells(opened(tmp_path / name))["label"][0]) == "1"

    monkeypatch.setattr(base, "BLOCK_BYTES", 1)
    monkeypatch.setattr(base, "MIN_BYTES_PER_COLUMN", 0)
    table = opened(tmp_path / name)
    assert cells(table) == expected
    assert [block.row_numbers.tolist() for block in table.blocks()] == [[n] for n in range(1, 25)]


@pytest.mark.parametrize("name", ["t.parquet", "t.arrow", "t.dta", "t.sav", "t.sas7bdat", "t.xpt"])
def test_a_file_that_is_not_what_its_suffix_says_is_refused(tmp_path, name):
    (tmp_path / name).write_text("domain,label\na,b\n")
    with pytest.raises(DgflowError, match="is damaged or is not"):
        opened(tmp_path / name)


def test_codes_that_were_categorical_in_pandas_stay_so(tmp_path):
    FRAME.astype({"label": "category"}).to_parquet(tmp_path / "t.parquet")
    table = opened(tmp_path / "t.parquet")
    assert categories(table) == ["label"]
    assert cells(table) == CELLS


def test_hugging_face_class_numbers_become_names(tmp_path):
    description = {"info": {"features": {"label": {"names": ["cat", "dog"]}}}}
    table = pa.table({"label": [1, 0, -1]}, metadata={"huggingface": json.dumps(description)})
    pq.write_table(table, tmp_path / "t.parquet")
    assert cells(opened(tmp_path / "t.parquet")) == {"label": ["dog", "cat", "-1"]}


def test_value_labels_make_a_category_but_not_of_a_measurement_with_a_few(tmp_path):
    frame = pd.DataFrame({"sex": [1, 2, 9, 1], "age": [30, 41, 52, 99], "pay": [5, -1, 7, 8]})
    pyreadstat.write_sav(
        frame.assign(day=datetime.date(2024, 1, 31)),
        tmp_path / "t.sav",
        variable_value_labels={"sex": {1: "m", 2: "f", 9: "refused"}, "age": {99: "99 or more"}},
        missing_ranges={"sex": [9], "pay": [-1]},
    )
    table = opened(tmp_path / "t.sav")
    assert categories(table) == ["sex"]
    assert cells(table) == {
        "sex": ["m", "f", None, "m"],
        "age": [30, 41, 52, 99],
        "pay": [5, None, 7, 8],
        "day": [datetime.date(2024, 1, 31)] * 4,
    }


def test_a_category_that_pandas_writes_for_stata_is_read_back(tmp_path):
    FRAME.astype({"domain": "category"}).to_stata(tmp_path / "t.dta", write_index=False)
    table = opened(tmp_path / "t.dta")
    assert categories(table) == ["domain"]
    assert cells(table) == CELLS


def workbook(path, rows, merges):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for merge in merges:
        book.active.merge_cells(merge)
    book.save(path)
    return opened(path)


@pytest.mark.parametrize("names", [("domain", "label"), ("site", "kind")])
def test_merged_cells_are_filled_in_and_a_merged_title_is_no_header(tmp_path, names):
    rows = [
        ["My survey"],
        [*names, "measures"],
        [None, None, "x", "y"],
        ["north", "cat", 1, 2],
        [None, "dog", 3],
        [None, None, 5, 6],
    ]
    merges = ["A1:D1", "A2:A3", "B2:B3", "C2:D2", "A4:A6", "B5:B6"]
    assert cells(workbook(tmp_path / "t.xlsx", rows, merges)) == {
        names[0]: ["north"] * 3,
        names[1]: ["cat", "dog", "dog"],
        "x": [1, 3, 5],
        "y": [2, None, 6],
    }


def test_a_data_frame_may_mix_types_and_kinds_of_missing_value():
    frame = pd.DataFrame(
        {
            "mixed": [1, 1.5, pd.NA],
            "words": pd.Series(["a", np.nan, None], dtype=object),
            "counts": pd.array([1, pd.NA, 3], "Int64"),
            "lists": [np.ones(2), [0.0, 1.0], None],
        }
    )
    assert cells(DataFrameTable(frame)) == {
        "mixed": ["1", "1.5", None],
        "words": ["a", None, None],
        "counts": [1, None, 3],
        "lists": [[1, 1], [0, 1], None],
    }


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_the_images_in_a_data_frame_keep_their_pixels(dtype):
    pixels = np.arange(12, dtype=dtype).reshape(3, 4)
    frame = pd.DataFrame({"image": [Image.fromarray(pixels), "a.png"]})
    image, path = cells(DataFrameTable(frame))["image"]
    np.testing.assert_array_equal(Image.open(io.BytesIO(image["bytes"])), pixels)
    assert path == {"bytes": None, "path": "a.png"}
