"""Opens a table of any format as a header and rows."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Protocol

from dgflow.core.text import OPENERS
from dgflow.data.example import TableOptions
from dgflow.data.readers.columnar import ColumnarFile
from dgflow.data.readers.delimited import DelimitedFile
from dgflow.data.readers.json_lines import JsonLines
from dgflow.data.readers.path_list import PathList
from dgflow.data.readers.workbook import Workbook

TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
COLUMNAR_SUFFIXES = (".parquet", ".arrow")
TABLE_SUFFIXES = (*TEXT_SUFFIXES, *COLUMNAR_SUFFIXES, ".xlsx", ".jsonl")
_COMPRESSED_SUFFIXES = tuple(text + packing for text in TEXT_SUFFIXES for packing in OPENERS)


class TableFile(Protocol):
    path: Path
    header: list[str]

    def rows(self) -> Iterator[tuple[int, list[Any]]]: ...

    def decimal_mark(self, columns: list[int]) -> str: ...


def is_table(name: str) -> bool:
    return name.casefold().endswith(TABLE_SUFFIXES + _COMPRESSED_SUFFIXES)


def open_table(path: Path, score: Callable[[list[str]], int], options: TableOptions) -> TableFile:
    """`score` rates a row as the header, where the format does not mark one."""
    suffix = path.suffix.casefold()
    if suffix in COLUMNAR_SUFFIXES:
        return ColumnarFile(path)
    if suffix == ".xlsx":
        return Workbook(path, score)
    if suffix == ".jsonl":
        return JsonLines(path)
    text = DelimitedFile(path, score, options)
    return listing if (listing := PathList(text)).is_one else text
