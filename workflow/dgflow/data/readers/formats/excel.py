"""Read an Excel workbook, with each merged cell's value in all the cells that it covers."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from xml.parsers import expat

from dgflow.core.errors import DgflowError
from dgflow.data.readers.formats.base import Block, HeaderScorer, TableFile, gather_blocks
from dgflow.data.readers.formats.header import HEADER_SEARCH_ROWS


class _Merge(NamedTuple):
    """A range of merged cells, whose rows and columns are counted from 1."""

    first_column: int
    first_row: int
    last_column: int
    last_row: int

    @property
    def width(self) -> int:
        """The number of columns in the range."""
        return self.last_column - self.first_column + 1


class _SheetRow(NamedTuple):
    """A row of a sheet, and the merged ranges that cross it."""

    sheet: str
    number: int
    cells: list[Any]
    merges: list[_Merge]

    @property
    def texts(self) -> list[str]:
        """The cells as text."""
        return ["" if cell is None else str(cell) for cell in self.cells]

    @property
    def groups_columns(self) -> bool:
        """Whether this is the upper row of a header, which has the columns' own names below it."""
        spans_columns = any(merge.width > 1 for merge in self.merges)
        return spans_columns and any(merge.last_row > self.number for merge in self.merges)


class Workbook(TableFile):
    """An Excel workbook, of which only the sheet with the likeliest header is read.

    Attributes
    ----------
    sheet : str
        The name of the sheet that is read.
    other_sheets : list of str
        The other sheets that have an equally good header, and so may hold examples too.
    """

    def __init__(self, path: Path, score_header: HeaderScorer) -> None:
        self.path = path
        rows: list[_SheetRow] = []
        with self._open() as book:
            self._merges = {sheet.title: _find_merges(sheet) for sheet in book.worksheets}
            for sheet in book.worksheets:
                rows += islice(self._read_sheet(sheet), HEADER_SEARCH_ROWS)
        if not rows:
            raise DgflowError(f"{path} is empty.")

        self._header_row = max(
            rows, key=lambda row: (score_header(row.texts), not row.groups_columns)
        )
        self.sheet = self._header_row.sheet
        self.header = self._header_row.texts
        best_score = score_header(self.header)
        good_sheets = [row.sheet for row in rows if 0 < best_score == score_header(row.texts)]
        self.other_sheets = [sheet for sheet in dict.fromkeys(good_sheets) if sheet != self.sheet]

    def blocks(self) -> Iterator[Block]:
        """Yield the rows in blocks, without empty rows, titles and repeated headers."""
        header_cells = [name or None for name in self.header]
        with self._open() as book:
            rows = (
                (row.number, row.cells)
                for row in self._read_sheet(book[self.sheet])
                if row.number > self._header_row.number and row.cells != header_cells
            )
            yield from gather_blocks(rows, len(self.header))

    @contextmanager
    def _open(self) -> Iterator[Any]:
        """Open the workbook, with the values of formulas in place of the formulas."""
        from openpyxl import load_workbook

        try:
            with closing(load_workbook(self.path, read_only=True, data_only=True)) as book:
                yield book
        except Exception as error:  # openpyxl's parsers raise many kinds of error.
            raise DgflowError(
                f"{self.path} cannot be read as a workbook ({error}). Save it as CSV."
            ) from error

    def _read_sheet(self, sheet: Any) -> Iterator[_SheetRow]:
        """Yield each row of a sheet that is neither blank nor a title merged across columns."""
        sheet.reset_dimensions()  # Some programs record a size that would cut the table short.
        merges_by_first_row = self._merges[sheet.title]
        merged_values: dict[_Merge, Any] = {}
        for number, values in enumerate(sheet.iter_rows(values_only=True), start=1):
            cells = [None if value == "" else value for value in values]
            merged_values = {
                merge: value for merge, value in merged_values.items() if merge.last_row >= number
            }
            for merge in [*merged_values, *merges_by_first_row.get(number, [])]:
                cells += [None] * (merge.last_column - len(cells))
                value = merged_values.setdefault(merge, cells[merge.first_column - 1])
                cells[merge.first_column - 1 : merge.last_column] = [value] * merge.width

            n_filled = sum(cell is not None and str(cell).strip() != "" for cell in cells)
            is_title = any(
                1 < merge.width == n_filled and value is not None
                for merge, value in merged_values.items()
            )
            if n_filled > 0 and not is_title:
                yield _SheetRow(sheet.title, number, cells, list(merged_values))


def _find_merges(sheet: Any) -> dict[int, list[_Merge]]:
    """Return a sheet's merged ranges, keyed by their first row.

    openpyxl gives them only if it holds all the cells in memory, so they are read from the XML.
    """
    from openpyxl.utils import range_boundaries

    merges: dict[int, list[_Merge]] = {}

    def visit(tag: str, attributes: dict[str, str]) -> None:
        if tag.endswith("mergeCell"):
            merge = _Merge(*range_boundaries(attributes["ref"]))
            merges.setdefault(merge.first_row, []).append(merge)

    parser = expat.ParserCreate()
    parser.StartElementHandler = visit
    with sheet._get_source() as xml:
        parser.ParseFile(xml)
    return merges
