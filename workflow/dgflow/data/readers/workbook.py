"""Reads the sheet of an `.xlsx` workbook that holds the table."""

from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

from dgflow.core.errors import DgflowError
from dgflow.data.readers.delimited import TITLE_ROWS_AT_MOST


class Workbook:
    """Its header is the first row, of any sheet, that `score` rates highest."""

    def __init__(self, path: Path, score: Callable[[list[str]], int]) -> None:
        self.path = path
        with closing(self._opened()) as book:
            sheets: list[str] = [sheet.title for sheet in book.worksheets]
            candidates = [
                (score(texts := list(map(str, cells))), sheet, number, texts)
                for sheet in sheets
                for number, cells in islice(self._rows(book, sheet), TITLE_ROWS_AT_MOST)
            ]
        if not candidates:
            raise DgflowError(f"{path} is empty.")
        best, self.sheet, self._header_row, self.header = max(candidates, key=lambda c: c[0])
        rivals = (sheet for rating, sheet, *_ in candidates if rating == best and rating)
        self.other_sheets = [sheet for sheet in dict.fromkeys(rivals) if sheet != self.sheet]
        """Those that hold such a table too."""

    def rows(self) -> Iterator[tuple[int, list[Any]]]:
        with closing(self._opened()) as book:
            for number, cells in self._rows(book, self.sheet):
                if number > self._header_row and cells != self.header:
                    yield number, cells

    def decimal_mark(self, columns: list[int]) -> str:
        return "."

    def _opened(self) -> Any:
        from openpyxl import load_workbook

        try:
            return load_workbook(self.path, read_only=True, data_only=True)
        except Exception as error:  # openpyxl's parsers raise many kinds.
            raise self._unreadable(error) from error

    def _rows(self, book: Any, sheet: str) -> Iterator[tuple[int, list[Any]]]:
        book[sheet].reset_dimensions()  # Some programs write a size that would cut the table.
        try:
            for number, values in enumerate(book[sheet].iter_rows(values_only=True), start=1):
                cells = ["" if value is None else value for value in values]
                if any(str(cell).strip() for cell in cells):
                    yield number, cells
        except Exception as error:
            raise self._unreadable(error) from error

    def _unreadable(self, error: Exception) -> DgflowError:
        return DgflowError(f"{self.path} cannot be read as a workbook ({error}). Save it as CSV.")
