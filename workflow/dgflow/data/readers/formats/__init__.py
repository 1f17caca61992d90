"""Open a table of any supported format as a header and blocks of Arrow columns.

To add a format, write a `TableFile`, and add its suffix to `TABLE_SUFFIXES` and to `open_table`.
Files of matrices are opened by `array_files`.
"""

from itertools import product
from pathlib import Path

from dgflow.core.text import DECOMPRESSORS, format_suffix
from dgflow.data.example import TableOptions
from dgflow.data.readers.formats import statistical
from dgflow.data.readers.formats.arff import ArffFile
from dgflow.data.readers.formats.base import Block, HeaderScorer, TableFile
from dgflow.data.readers.formats.columnar import ColumnarFile, DataFrameTable
from dgflow.data.readers.formats.delimited import DelimitedFile
from dgflow.data.readers.formats.excel import Workbook
from dgflow.data.readers.formats.header import is_number, looks_like_data
from dgflow.data.readers.formats.lines import JsonLines, PathList, is_path_list

__all__ = [
    "COLUMNAR_SUFFIXES",
    "TABLE_SUFFIXES",
    "Block",
    "ColumnarFile",
    "DataFrameTable",
    "DelimitedFile",
    "HeaderScorer",
    "JsonLines",
    "PathList",
    "TableFile",
    "Workbook",
    "is_number",
    "is_table",
    "looks_like_data",
    "open_table",
]

TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".data", ".arff", ".jsonl")
COLUMNAR_SUFFIXES = (".parquet", ".arrow", ".feather")
TABLE_SUFFIXES = (*TEXT_SUFFIXES, *COLUMNAR_SUFFIXES, ".xlsx", *statistical.READERS)
COMPRESSED_TEXT_SUFFIXES = tuple(
    text + compression for text, compression in product(TEXT_SUFFIXES, DECOMPRESSORS)
)


def is_table(name: str) -> bool:
    """Return whether a file name has the suffix of a table."""
    return name.casefold().endswith(TABLE_SUFFIXES + COMPRESSED_TEXT_SUFFIXES)


def open_table(path: Path, score_header: HeaderScorer, options: TableOptions) -> TableFile:
    """Open a table in the format that its suffix names.

    `score_header` is used to find the header in the formats that do not mark it.
    """
    suffix = format_suffix(path)
    if suffix in COLUMNAR_SUFFIXES:
        return ColumnarFile(path)
    if suffix == ".xlsx":
        return Workbook(path, score_header)
    if suffix == ".jsonl":
        return JsonLines(path)
    if suffix == ".arff":
        return ArffFile(path, options.encoding)
    if suffix in statistical.READERS:
        return statistical.StatisticalFile(path, options.encoding)

    text_file = DelimitedFile(path, score_header, options.encoding)
    if is_path_list(path, text_file.encoding):
        return PathList(path, text_file.encoding)
    return text_file
