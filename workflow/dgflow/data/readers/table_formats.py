"""Open a table of any supported format as a header and rows of cells.

To add a format, write a `TableFile`, and add its suffix to `TABLE_SUFFIXES` and to `open_table`.
CSV has its own module, `delimited`.
"""

import json
import re
from collections.abc import Iterator
from contextlib import closing
from itertools import islice, product
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from dgflow.core.errors import DgflowError
from dgflow.core.text import DECOMPRESSORS
from dgflow.data.example import TableOptions
from dgflow.data.images import is_image
from dgflow.data.readers.delimited import HEADER_SEARCH_ROWS, DelimitedFile, HeaderScorer

TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
COLUMNAR_SUFFIXES = (".parquet", ".arrow")
TABLE_SUFFIXES = (*TEXT_SUFFIXES, *COLUMNAR_SUFFIXES, ".xlsx", ".jsonl")
COMPRESSED_TEXT_SUFFIXES = tuple(
    text + compression for text, compression in product(TEXT_SUFFIXES, DECOMPRESSORS)
)

# A row may hold a whole image, so a columnar file is read only a few rows at a time.
ROWS_PER_BATCH = 64
PARQUET_BUFFER_BYTES = 2**20

_PATH_AND_LABEL = re.compile(r"(?P<path>[^\t,;].*\.\w+)[ \t,;]+(?P<label>[^\s,;]+)")


class TableFile(Protocol):
    """The interface that every table format implements. It gives no meaning to the columns."""

    path: Path
    header: list[str]

    def rows(self) -> Iterator[tuple[int, list[Any]]]:
        """Yield each row's number, for messages, and its cells. Each call starts from the top."""

    def decimal_mark(self, columns: list[int]) -> str:
        """Return the decimal mark of the numbers that are written as text in these columns."""
        return "."


def is_table(name: str) -> bool:
    """Return whether a file name has the suffix of a table."""
    return name.casefold().endswith(TABLE_SUFFIXES + COMPRESSED_TEXT_SUFFIXES)


def open_table(path: Path, score_header: HeaderScorer, options: TableOptions) -> TableFile:
    """Open a table in the format that its suffix names.

    `score_header` is used to find the header in the formats that do not mark it.
    """
    suffix = path.suffix.casefold()
    if suffix in COLUMNAR_SUFFIXES:
        return ColumnarFile(path)
    if suffix == ".xlsx":
        return Workbook(path, score_header)
    if suffix == ".jsonl":
        return JsonLines(path)

    text_file = DelimitedFile(path, score_header, options)
    path_list = PathList(text_file)
    return path_list if path_list.starts_with_image_and_label() else text_file


class PathList(TableFile):
    """A text file of lines such as `photo/dog/1.jpg 0`, which needs no header."""

    def __init__(self, text_file: DelimitedFile) -> None:
        self.path = text_file.path
        self.header = ["path", "label"]
        self._text_file = text_file

    def starts_with_image_and_label(self) -> bool:
        """Return whether the first row is an image's path and a label, with no other cell."""
        _, cells = next(self.rows(), (0, []))
        if len(cells) != 2:
            return False
        path = cells[0]
        return is_image(path) and not re.search("[\t,;]", path)

    def rows(self) -> Iterator[tuple[int, list[Any]]]:
        """Yield each line as a path and a label, or as one cell if it is not of that form."""
        for line_number, raw_line in enumerate(self._text_file.lines(), start=1):
            line = raw_line.strip()
            if not line or line.casefold() == "path label":
                continue
            match = _PATH_AND_LABEL.fullmatch(line)
            if match:
                yield line_number, [match["path"], match["label"]]
            else:
                yield line_number, [line]


class JsonLines(TableFile):
    """A file with one JSON object on each line. The keys of all objects are the columns."""

    def __init__(self, path: Path) -> None:
        self.path = path
        names: dict[str, None] = {}
        for _, record in self._records():
            names.update(dict.fromkeys(record))
        self.header = list(names)

    def rows(self) -> Iterator[tuple[int, list[Any]]]:
        """Yield each object's values in the order of the header, with None for a missing key."""
        for line_number, record in self._records():
            yield line_number, [record.get(name) for name in self.header]

    def _records(self) -> Iterator[tuple[int, dict[str, Any]]]:
        """Yield the number and the parsed object of each line that is not blank."""
        with self.path.open("rb") as file:
            for line_number, line in enumerate(file, start=1):
                if not line.strip():
                    continue
                try:
                    record = json.loads(line)
                except ValueError as error:
                    raise self._not_an_object_error(line_number) from error
                if not isinstance(record, dict):
                    raise self._not_an_object_error(line_number)
                yield line_number, record

    def _not_an_object_error(self, line_number: int) -> DgflowError:
        return DgflowError(f"{self.path}, row {line_number} is no JSON object.")


class ColumnarFile(TableFile):
    """A Parquet or Arrow file. Class numbers become names where Hugging Face has stored them."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            schema, _ = self._open()
        except (OSError, ValueError) as error:
            format_name = path.suffix.removeprefix(".").casefold()
            raise DgflowError(f"{path} is damaged or is not {format_name}: {error}") from error
        self.header = schema.names
        self._class_names = _hugging_face_class_names(schema)

    def rows(self) -> Iterator[tuple[int, list[Any]]]:
        """Yield each row's number, counted from 1, and its cells as Python values."""
        row_number = 0
        try:
            _, batches = self._open()
            for batch in batches:
                # An Arrow stream keeps the batches that it was written in, which may be large.
                for start in range(0, len(batch), ROWS_PER_BATCH):
                    columns = self._to_python(batch.slice(start, ROWS_PER_BATCH))
                    for cells in zip(*columns, strict=True):
                        row_number += 1
                        yield row_number, list(cells)
        except (OSError, ValueError) as error:
            raise DgflowError(f"{self.path} is damaged: {error}") from error

    def _to_python(self, batch: Any) -> list[list[Any]]:
        """Return a batch's columns as lists, with names in place of class numbers."""
        columns = []
        for name, column in zip(self.header, batch.columns, strict=True):
            values = column.to_pylist()
            if name in self._class_names:
                values = [self._class_names[name].get(value) for value in values]
            columns.append(values)
        return columns

    def _open(self) -> tuple[Any, Iterator[Any]]:
        """Return the file's Arrow schema and an iterator over its record batches."""
        import pyarrow as pa
        import pyarrow.parquet as pq

        if self.path.suffix.casefold() == ".arrow":
            stream = pa.ipc.open_stream(pa.OSFile(str(self.path)))
            return stream.schema, iter(stream)
        file = pq.ParquetFile(self.path, buffer_size=PARQUET_BUFFER_BYTES, pre_buffer=False)
        return file.schema_arrow, file.iter_batches(ROWS_PER_BATCH, use_threads=False)


def _hugging_face_class_names(schema: Any) -> dict[str, dict[int, str]]:
    """Return the class names in an Arrow schema's metadata, by column and then by class number."""
    metadata = schema.metadata or {}
    description = json.loads(metadata.get(b"huggingface", "{}"))
    features = description.get("info", {}).get("features", {})

    names_by_column = {}
    for column, feature in features.items():
        if isinstance(feature, dict) and "names" in feature:
            class_names = dict(enumerate(feature["names"]))
            class_names[-1] = "-1"  # This marks an example that has no label.
            names_by_column[column] = class_names
    return names_by_column


class _SheetRow(NamedTuple):
    """One of a sheet's first rows, with a score for how much it looks like the header."""

    score: int
    sheet: str
    number: int
    cells: list[str]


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
        candidates = self._score_first_rows(score_header)
        if not candidates:
            raise DgflowError(f"{path} is empty.")
        best = max(candidates, key=lambda row: row.score)
        self.sheet = best.sheet
        self.header = best.cells
        self._header_row = best.number

        self.other_sheets: list[str] = []
        for row in candidates:
            is_equally_good = row.score == best.score and row.score > 0
            if is_equally_good and row.sheet not in (self.sheet, *self.other_sheets):
                self.other_sheets.append(row.sheet)

    def rows(self) -> Iterator[tuple[int, list[Any]]]:
        """Yield the number and cells of each row, skipping empty rows and repeated headers."""
        with closing(self._open()) as book:
            for row_number, cells in self._read_sheet(book[self.sheet]):
                if row_number > self._header_row and cells != self.header:
                    yield row_number, cells

    def _score_first_rows(self, score_header: HeaderScorer) -> list[_SheetRow]:
        """Rate the first rows of every sheet as the header."""
        rows = []
        with closing(self._open()) as book:
            for sheet in book.worksheets:
                for row_number, cells in islice(self._read_sheet(sheet), HEADER_SEARCH_ROWS):
                    texts = [str(cell) for cell in cells]
                    rows.append(_SheetRow(score_header(texts), sheet.title, row_number, texts))
        return rows

    def _open(self) -> Any:
        """Return the openpyxl workbook, with the values of formulas in place of the formulas."""
        from openpyxl import load_workbook

        try:
            return load_workbook(self.path, read_only=True, data_only=True)
        except Exception as error:  # openpyxl's parsers raise many kinds of error.
            raise self._unreadable_error(error) from error

    def _read_sheet(self, sheet: Any) -> Iterator[tuple[int, list[Any]]]:
        """Yield the number and cells of each row of a sheet that is not blank."""
        sheet.reset_dimensions()  # Some programs record a size that would cut the table short.
        try:
            for row_number, values in enumerate(sheet.iter_rows(values_only=True), start=1):
                cells = ["" if value is None else value for value in values]
                if any(str(cell).strip() for cell in cells):
                    yield row_number, cells
        except Exception as error:
            raise self._unreadable_error(error) from error

    def _unreadable_error(self, error: Exception) -> DgflowError:
        return DgflowError(f"{self.path} cannot be read as a workbook ({error}). Save it as CSV.")
