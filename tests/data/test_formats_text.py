"""Tables in text files are split into the right cells, however they were saved."""

import csv
import gzip
import io
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
import scipy.io.arff
from hypothesis import given, settings
from hypothesis import strategies as st

from dgflow.core.errors import DgflowError
from dgflow.core.text import SAMPLE_BYTES, encoding_of, open_text
from dgflow.data.example import TableOptions
from dgflow.data.readers.formats import base, open_table
from helpers import packed


def count_roles(cells):
    return len({"domain", "label"}.intersection(cells))


def opened(folder, name, text):
    path = folder / name
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    return open_table(path, count_roles, TableOptions())


def numbered_rows(table):
    rows = {}
    for block in table.blocks():
        cells = zip(*(column.to_pylist() for column in block.columns), strict=True)
        rows.update(zip(block.row_numbers.tolist(), map(list, cells), strict=True))
    return rows


def rows(table):
    return list(numbered_rows(table).values())


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    cells=st.lists(st.lists(st.text('ab1,;"\né', min_size=1), min_size=3, max_size=3), max_size=8),
    delimiter=st.sampled_from(",;\t|"),
    line_end=st.sampled_from(["\n", "\r\n"]),
    block_size=st.integers(1, 60),
)
def test_what_the_csv_module_writes_is_read_back_wherever_a_block_ends(
    tmp_path_factory, cells, delimiter, line_end, block_size
):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator=line_end)
    writer.writerows([["domain", "label", "x"], *cells])
    reader = csv.reader(io.StringIO(text.getvalue(), newline=""), delimiter=delimiter)
    expected = dict([(reader.line_num, row) for row in reader][1:])

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(base, "BLOCK_BYTES", block_size)
        patch.setattr(base, "MIN_BYTES_PER_COLUMN", 0)
        table = opened(tmp_path_factory.mktemp("csv"), "t.csv", text.getvalue())
        assert numbered_rows(table) == expected


def test_irregular_rows_keep_their_lines_and_only_a_long_one_is_a_fault(tmp_path):
    text = 'title\ndomain,label,x\n\na, "b,c",1\n,,\ndomain,label,x\na,b\na,b,2,,\na,b,3,4\n'
    table = opened(tmp_path, "t.csv", text)
    assert numbered_rows(table) == {
        4: ["a", "b,c", "1"],
        7: ["a", "b", None],
        8: ["a", "b", "2"],
        9: ["a", "b", "3"],
    }
    assert [block.faults for block in table.blocks()] == [{3: 4}]


@pytest.mark.parametrize("line", ['a, "b"', 'a,   "b"', ' "a",b', 'a,b\n "a",b'])
def test_a_quote_after_spaces_is_no_part_of_its_cell(tmp_path, line):
    assert rows(opened(tmp_path, "t.csv", f"domain,label\n{line}\n"))[-1] == ["a", "b"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.csv", b"domain,label\n" + b"a,b\n" * 40 + b"a,\0\n", "NUL byte"),
        ("t.csv", b'domain,label\na,"b\nc,d\ne,f\n', "row 2.*quote"),
        ("t.csv", b'domain,label\na,"b\nc,d\ne,f', "row 2.*quote"),
        ("t.csv.zip", packed({"other.csv": b"a,b\n"}, "t.zip"), "no file called t.csv"),
        ("t.jsonl", '{"a": "Привет"}'.encode("cp1251"), "Save it in UTF-8.$"),
        ("t.csv.gz", gzip.compress(b"domain,label\na,b\n")[:-9], "cannot be read"),
        ("t.jsonl", b'{"a": 1}\n[1]\n', "row 2 is not a JSON object"),
        ("t.arff", b"domain,label\na,b\n", "`@attribute`"),
        ("t.arff", b"@attribute bag relational\n@data\n", "row 1.*relational"),
        ("t.arff", b"@attribute a real\n@data\n{4 1}\n", "row 3 is not a valid sparse row"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_file_is_refused_with_its_cause(tmp_path, name, content, cause):
    with pytest.raises(DgflowError, match=cause):
        rows(opened(tmp_path, name, content))


@pytest.mark.parametrize("delimiter", [" ", "\t", ",", ";"])
def test_the_row_names_that_r_writes_get_a_column_without_a_name(tmp_path, delimiter):
    text = '"domain"_"label"_"x"\n"1"_"New York"_"a, b"_1.5\n"7"_"Rome"_"c"_NA\n'
    table = opened(tmp_path, "t.txt", text.replace("_", delimiter))
    assert table.header == ["", "domain", "label", "x"]
    assert rows(table) == [["1", "New York", "a, b", "1.5"], ["7", "Rome", "c", "NA"]]


def test_a_decimal_comma_after_an_id_is_not_taken_for_row_names(tmp_path):
    table = opened(tmp_path, "t.csv", "id,domain,label,x\n1,a,b,1,5\n2,a,c,2,5\n")
    assert table.header == ["id", "domain", "label", "x"]
    assert len(next(table.blocks()).faults) == 2


def test_a_short_row_between_spaces_is_a_fault_as_any_cell_may_be_the_missing_one(tmp_path):
    table = opened(tmp_path, "t.txt", "domain x label\na 1 b\na 2 c\na  c\n")
    assert next(table.blocks()).faults == {2: 2}


@pytest.mark.parametrize(
    ("text", "first_row"),
    [
        ("39, State-gov, Male, <=50K\n50, Private, Female, >50K\n", "39 State-gov Male <=50K"),
        ("vhigh,small,unacc\nlow,small,acc\n", "vhigh small unacc"),
        ("A11 6 A34 1\nA12 48 A32 2\n", "A11 6 A34 1"),
        ("  1.5   2  3 \n 10.5  20  4 \n", "1.5 2 3"),
        ("1,2,sky\n3,4,label\n", "1 2 sky"),
    ],
)
def test_a_data_file_has_no_header_even_if_it_is_mostly_words(tmp_path, text, first_row):
    table = opened(tmp_path, "t.data", text)
    assert table.lacks_header
    table.treat_header_as_data()
    assert rows(table)[0] == first_row.split()
    assert len(rows(table)) == 2


def without_header(folder, text):
    table = opened(folder, "t.csv", text)
    table.treat_header_as_data()
    return table


@pytest.mark.parametrize("line_end", ["\n", ",\n", ",,,\n"])
def test_a_last_column_counts_even_if_its_first_value_comes_late(tmp_path, line_end):
    lines = ["1,2,,"] * 500 + ["3,4,,5", "6,7,,"]
    table = without_header(tmp_path, line_end.join(lines) + line_end)
    assert table.header == ["column 1", "column 2", "column 3", "column 4"]
    assert [row[3] for row in rows(table) if row[3]] == ["5"]
    assert not any(block.faults for block in table.blocks())


@pytest.mark.parametrize("n_rows_above", [3, 500])
def test_a_stray_comma_does_not_turn_a_trailing_delimiter_into_a_column(tmp_path, n_rows_above):
    table = without_header(tmp_path, "1,2,\n" * n_rows_above + "3,4,5,\n")
    assert table.header == ["column 1", "column 2"]
    assert next(table.blocks()).faults == {n_rows_above: 4}


def test_a_data_file_may_have_a_header(tmp_path):
    assert not opened(tmp_path, "t.data", "name,jitter,status\ns1,0.5,1\ns2,0.7,0\n").lacks_header


def test_json_lines_take_their_columns_from_all_rows_and_keep_mixed_labels_as_written(tmp_path):
    table = opened(tmp_path, "t.jsonl", '{"label": 1, "x": 2}\n\n{"label": 1.5, "group": "g"}\n')
    assert table.header == ["label", "x", "group"]
    assert numbered_rows(table) == {1: ["1", 2, None], 3: ["1.5", None, "g"]}


ARFF = r"""% A comment
@RELATION 'a test'
@ATTRIBUTE	'heart rate'	INTEGER % per minute
@attribute town {'São Paulo', "a,b", 50%}
@attribute note string
@attribute day date "yyyy-MM-dd"
@data
60.5, 'São Paulo', 'it\'s 5 % off', 2024-01-31
% Another comment
?,"a,b",?,?
70,50%,plain,2024-02-01 % at the end
{2 'x, y'}
"""


def test_arff_gives_its_quoted_missing_and_sparse_cells_and_declares_its_categories(tmp_path):
    table = opened(tmp_path, "t.arff", ARFF)
    assert table.header == ["heart rate", "town", "note", "day"]
    assert numbered_rows(table) == {
        8: ["60.5", "São Paulo", "it's 5 % off", "2024-01-31"],
        10: [None, "a,b", None, None],
        11: ["70", "50%", "plain", "2024-02-01"],
        12: ["0", "São Paulo", "x, y", None],
    }
    is_category = [pa.types.is_dictionary(cells.type) for cells in next(table.blocks()).columns]
    assert is_category == [False, True, False, False]


def test_arff_agrees_with_scipy(tmp_path):
    text = "@relation r\n@attribute x numeric\n@attribute kind {'a b',c}\n@data\n1e3,'a b'\n?,c\n"
    frame = pd.DataFrame(rows(opened(tmp_path, "t.arff", text)), columns=["x", "kind"])
    expected = pd.DataFrame(scipy.io.arff.loadarff(tmp_path / "t.arff")[0])
    pd.testing.assert_series_equal(frame.x.astype(float), expected.x)
    assert frame.kind.tolist() == [kind.decode() for kind in expected.kind]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("n_before", [9, SAMPLE_BYTES - 1, 3 * SAMPLE_BYTES])
def test_the_encoding_is_found_wherever_the_first_accent_is(tmp_path, encoding, n_before):
    text = ("a,b\n" * n_before)[:n_before] + "é"
    path = Path(tmp_path, "t.csv")
    path.write_bytes(text.encode(encoding))
    with open_text(path, encoding_of(path)) as file:
        assert file.read() == text
