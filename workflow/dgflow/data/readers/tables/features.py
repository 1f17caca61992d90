"""Read the features of a table's rows, from many columns or from one column of lists."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dgflow.data.example import EVERY_COLUMN
from dgflow.data.parsing.cells import cell_text, find_decimal_mark, to_numbers
from dgflow.data.parsing.column import ColumnParser
from dgflow.data.readers.formats import DelimitedFile
from dgflow.data.readers.tables.table import ExampleTable, column_key
from dgflow.data.rows import Names


class ParsedBlock(NamedTuple):
    """The features of a block of rows, which are laid out as in `Rows`.

    `misfits` has the positions of the rows whose cell does not fit, for each feature that has any.
    """

    features: NDArray[np.float32]
    categories: dict[int, pa.DictionaryArray]
    misfits: dict[int, Sequence[int]]
    texts: Names | None = None


def parse_columns(
    parsers: Sequence[ColumnParser], columns: Sequence[pa.Array], decimal_marks: str, n_rows: int
) -> ParsedBlock:
    """Convert the cells of each feature column with its parser. There may be no such column."""
    by_column = np.empty((len(columns), n_rows), np.float32)
    categories = {}
    misfits = {}
    for position, (parser, cells) in enumerate(zip(parsers, columns, strict=True)):
        parsed = parser.parse(cells, decimal_marks)
        by_column[position] = parsed.values
        if parsed.categories is not None:
            categories[position] = parsed.categories
        if parsed.misfits:
            misfits[position] = parsed.misfits
    return ParsedBlock(np.ascontiguousarray(by_column.T), categories, misfits)


def parse_lists(cells: pa.Array) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
    """Return a column of lists as a matrix that is as wide as most are, and each list's length.

    Text such as "[1, 2]" or "[1 2]" counts, because that is how pandas writes a list to CSV. An
    entry that is no number is NaN, and so is the whole row of a list that has another length.
    """
    if not pa.types.is_nested(cells.type):
        texts = pc.replace_substring(cells.cast(pa.string()), ",", " ")
        cells = pc.utf8_split_whitespace(pc.utf8_trim(texts, "[] \n"))
    lengths = pc.list_value_length(cells).fill_null(0).to_numpy()
    width = max(1, int(np.bincount(lengths).argmax()))
    is_whole = lengths == width
    matrix = np.full((len(cells), width), np.nan)
    matrix[is_whole] = to_numbers(cells.filter(is_whole).flatten(), ".").reshape(-1, width)
    return matrix, lengths


def find_list_column(table: ExampleTable, candidates: Sequence[int]) -> int | None:
    """Return the column of lists that is to be the features alone, if there is one.

    It must be the only such column, and its lists must have more entries than there are other
    candidate columns.
    """
    list_columns = [index for index in candidates if holds_lists(table.first_block.columns[index])]
    if len(list_columns) != 1:
        return None
    _, (length,) = parse_lists(table.first_block.columns[list_columns[0]][:1])
    return list_columns[0] if length >= len(candidates) else None


def holds_lists(cells: pa.Array) -> bool:
    """Return whether a column's first cell is a list, or a list of numbers written as text."""
    first = cells[0].as_py() if len(cells) else None
    if isinstance(first, list):
        return True
    text = cell_text(first)
    if not (text.startswith("[") and text.endswith("]")):
        return False
    matrix, _ = parse_lists(cells[:1])
    return not np.isnan(matrix[0, 0])


def decimal_marks_of(table: ExampleTable, columns: Sequence[int], obey_setting: bool) -> str:
    """Return the decimal marks that the numbers in these columns may have.

    With `obey_setting`, the option `decimal` decides. A prediction's table may come from another
    program than the dataset did, so there the option counts only if the numbers show no mark.
    """
    decimal = table.options.decimal
    is_text_file = isinstance(table.file, DelimitedFile)
    mark = decimal
    if not (mark and obey_setting):
        has_semicolons = isinstance(table.file, DelimitedFile) and table.file.delimiter == ";"
        usual_mark = decimal or ("," if has_semicolons else ".")
        cells = [table.first_block.columns[index] for index in columns]
        texts = [column for column in cells if pa.types.is_string(column.type)]
        mark = find_decimal_mark(texts, usual_mark, table.file.path)
    # A cell that a spreadsheet holds as a number has a point, whatever was typed.
    return ".," if not is_text_file and "," in (mark, decimal) else mark


def missing_values_of(name: str, missing: Mapping[str, list[str]]) -> list[str]:
    """Return the values that the option `missing` gives for one feature column."""
    return [
        text
        for column, texts in missing.items()
        if column == EVERY_COLUMN or column_key(column) == column_key(name)
        for text in texts
    ]
