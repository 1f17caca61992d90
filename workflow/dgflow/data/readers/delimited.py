"""Reads CSV and TSV as people and spreadsheets save them."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from dgflow.core.errors import DgflowError
from dgflow.core.text import DAMAGE, encoding_of, open_text
from dgflow.data.example import TableOptions
from dgflow.data.images import is_image

DELIMITERS = (",", ";", "\t", "|")
TITLE_ROWS_AT_MOST = 30
ENCODING_REMEDY = "Save it as CSV in UTF-8, or name its encoding, as in `encoding: gbk`."

# 1,234 and 1.234 are either a fraction or a whole number with its thousands marked.
_UNDECIDED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_MARKS = {mark: re.compile(rf"[+-]?\d*\{mark}\d+([eE][+-]?\d+)?") for mark in ".,"}


class DelimitedFile:
    """A text table whose header is the first row that `score` rates highest."""

    def __init__(
        self, path: Path, score: Callable[[list[str]], int], options: TableOptions
    ) -> None:
        """The options' decimal mark is for where no number settles that."""
        self.path, self._usual_mark = path, options.decimal
        try:
            self.encoding = options.encoding or encoding_of(path, ENCODING_REMEDY)
        except DAMAGE as error:
            raise DgflowError(f"{path} cannot be read: {error}") from error
        candidates = [
            ((score(cells), -line, sum(map(is_number, cells)), len(cells)), delimiter, line, cells)
            for delimiter in DELIMITERS
            for line, cells in islice(self._rows(delimiter, strict=False), TITLE_ROWS_AT_MOST)
        ]
        if not candidates:
            raise DgflowError(f"{path} is empty.")
        _, self.delimiter, self._header_line, self.header = max(candidates, key=lambda c: c[0])

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row under the header with its line number, less empty ones and repeated headers."""
        # A row such as 0,1 may be the same as the header, and still be data.
        repeated = None if all(map(is_number, self.header)) else self.header
        for line, cells in self._rows(self.delimiter, strict=True):
            if line > self._header_line and cells != repeated:
                yield line, cells

    def take_header_as_data(self) -> None:
        if self._header_line != next(self._rows(self.delimiter, strict=True))[0]:
            raise DgflowError(
                f"{self.path}: row {self._header_line} has {len(self.header)} numbers, and what "
                "stands above it is neither such a row nor a header that names as many columns."
            )
        filled = max(place for place, cell in enumerate(self.header, start=1) if cell.strip())
        self.header, self._header_line = [f"column {n + 1}" for n in range(filled)], 0

    def decimal_mark(self, columns: list[int]) -> str:
        """The mark in these columns, by the first number that can be read only one way."""
        undecided: dict[str, str] = {}
        for line, cells in self.rows():
            for text in (cells[column].strip() for column in columns if column < len(cells)):
                for mark, number in _MARKS.items():
                    if mark in text and number.fullmatch(text):
                        if not _UNDECIDED.fullmatch(text):
                            return mark
                        undecided.setdefault(mark, f"row {line} has '{text}'")
        usual = self._usual_mark or ("," if self.delimiter == ";" else ".")
        for mark, where in undecided.items():
            if mark != usual:
                raise DgflowError(
                    f"{self.path}: {where}, where '{mark}' may mark decimals or thousands. "
                    f"Set the dataset's `decimal: '{mark}'`, or save without thousands separators."
                )
        return usual

    def lines(self) -> Iterator[str]:
        try:
            with open_text(self.path, self.encoding) as file:
                for line in file:
                    if "\0" in line:
                        raise DgflowError(
                            f"{self.path} holds a NUL byte, so it is damaged or is not text."
                        )
                    yield line
        except UnicodeError as error:
            raise DgflowError(
                f"{self.path} is not {self.encoding} throughout ({error}). {ENCODING_REMEDY}"
            ) from error
        except DAMAGE as error:
            raise DgflowError(f"{self.path} cannot be read: {error}") from error

    def _rows(self, delimiter: str, strict: bool) -> Iterator[tuple[int, list[str]]]:
        reader = csv.reader(self.lines(), delimiter=delimiter, skipinitialspace=True)
        try:
            for cells in reader:
                if any(cell.strip(" \t\xa0\x1a") for cell in cells):
                    yield reader.line_num, cells
        except csv.Error as error:
            if strict:
                raise DgflowError(f"{self.path}, row {reader.line_num}: {error}") from error


def is_number(cell: str) -> bool:
    """With either decimal mark."""
    return bool(re.fullmatch(r"[+−-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?", cell.strip()))


def is_data(cells: Sequence[str]) -> bool:
    """Numbers or an image's name, but not the numbers that pandas would put over the columns."""
    filled = [cell.strip() for cell in cells if cell.strip()]
    numberings = ({str(first + n) for n in range(len(filled))} for first in (0, 1))
    has_numbers = 2 * sum(map(is_number, filled)) >= len(filled) and set(filled) not in numberings
    return has_numbers or any(map(is_image, filled))
