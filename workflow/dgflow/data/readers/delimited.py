"""Read CSV and TSV files as people and spreadsheets save them.

The encoding, the delimiter, the row of the header and the decimal mark are all detected.
"""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from dgflow.core.errors import DgflowError
from dgflow.core.text import READ_ERRORS, encoding_of, open_text
from dgflow.data.example import TableOptions
from dgflow.data.images import is_image

HeaderScorer = Callable[[list[str]], int]
"""A header scorer rates how much a row's cells look like the header. Higher is better."""

DELIMITERS = (",", ";", "\t", "|")
# A title may stand above the header, so the header is looked for in this many rows.
HEADER_SEARCH_ROWS = 30
# These are the space, the tab, the non-breaking space and the end-of-file mark of DOS.
BLANK_CHARACTERS = " \t\xa0\x1a"
ENCODING_REMEDY = "Save it as CSV in UTF-8, or name its encoding, as in `encoding: gbk`."

_NUMBER_WITH_EITHER_MARK = re.compile(r"[+−-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_FRACTION_BY_MARK = {
    ".": re.compile(r"[+-]?\d*\.\d+([eE][+-]?\d+)?"),
    ",": re.compile(r"[+-]?\d*,\d+([eE][+-]?\d+)?"),
}
# 1,234 and 1.234 could each be a fraction, or a whole number with a thousands separator.
_AMBIGUOUS_NUMBER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


class _HeaderCandidate(NamedTuple):
    """One of a file's first rows, split at one of the possible delimiters."""

    delimiter: str
    line_number: int
    cells: list[str]


class DelimitedFile:
    """A table in a text file, whose cells are separated by commas, semicolons, tabs or bars.

    Parameters
    ----------
    path : Path
        The file, which may be compressed.
    score_header : callable
        Rates a row as the header. The first row with the highest score is taken.
    options : TableOptions
        The user's `encoding`, and the `decimal` mark to assume if no number shows which it is.
    """

    def __init__(self, path: Path, score_header: HeaderScorer, options: TableOptions) -> None:
        self.path = path
        self._preferred_mark = options.decimal
        try:
            self.encoding = options.encoding or encoding_of(path, ENCODING_REMEDY)
        except READ_ERRORS as error:
            raise DgflowError(f"{path} cannot be read: {error}") from error

        header = self._find_header(score_header)
        self.delimiter = header.delimiter
        self.header = header.cells
        self._header_line = header.line_number

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Yield the line number and cells of each row, skipping empty rows and repeated headers."""
        # Under a header of numbers, such as "0,1", a row may equal the header and still be data.
        header_is_numeric = all(is_number(name) for name in self.header)
        repeated_header = None if header_is_numeric else self.header
        for line_number, cells in self._parse(self.delimiter, strict=True):
            if line_number > self._header_line and cells != repeated_header:
                yield line_number, cells

    def treat_header_as_data(self) -> None:
        """Read the first row as data, and name the columns "column 1", "column 2" and so on."""
        first_line, _ = next(self._parse(self.delimiter, strict=True))
        if self._header_line != first_line:
            raise DgflowError(
                f"{self.path}: row {self._header_line} has {len(self.header)} numbers, and what "
                "stands above it is neither such a row nor a header that names as many columns."
            )
        # Empty cells at the end of the row are not columns.
        width = max(index + 1 for index, cell in enumerate(self.header) if cell.strip())
        self.header = [f"column {index + 1}" for index in range(width)]
        self._header_line = 0

    def decimal_mark(self, columns: list[int]) -> str:
        """Return the decimal mark of the first unambiguous fraction in these columns.

        If there is none, the user's mark is taken, or else the usual one for the delimiter. A
        number such as "1,234" that uses the other mark is then an error.
        """
        first_ambiguous_by_mark: dict[str, str] = {}
        for line_number, cells in self.rows():
            texts = [cells[column].strip() for column in columns if column < len(cells)]
            for text in texts:
                for mark, fraction in _FRACTION_BY_MARK.items():
                    if mark not in text or not fraction.fullmatch(text):
                        continue
                    if not _AMBIGUOUS_NUMBER.fullmatch(text):
                        return mark
                    first_ambiguous_by_mark.setdefault(mark, f"row {line_number} has '{text}'")

        usual_mark = "," if self.delimiter == ";" else "."
        assumed_mark = self._preferred_mark or usual_mark
        for mark, example in first_ambiguous_by_mark.items():
            if mark != assumed_mark:
                raise DgflowError(
                    f"{self.path}: {example}, where '{mark}' may mark decimals or thousands. "
                    f"Set the dataset's `decimal: '{mark}'`, or save without thousands separators."
                )
        return assumed_mark

    def lines(self) -> Iterator[str]:
        """Yield the file's lines as text."""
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
        except READ_ERRORS as error:
            raise DgflowError(f"{self.path} cannot be read: {error}") from error

    def _find_header(self, score_header: HeaderScorer) -> _HeaderCandidate:
        """Try each delimiter on the first rows, and return the likeliest header."""
        candidates = []
        for delimiter in DELIMITERS:
            first_rows = islice(self._parse(delimiter, strict=False), HEADER_SEARCH_ROWS)
            for line_number, cells in first_rows:
                candidates.append(_HeaderCandidate(delimiter, line_number, cells))
        if not candidates:
            raise DgflowError(f"{self.path} is empty.")

        def rank(candidate: _HeaderCandidate) -> tuple[int, int, int, int]:
            # Ties go to the earlier row, and then to the delimiter that gives the most numbers,
            # and then to the one that gives the most cells.
            cells = candidate.cells
            n_numbers = sum(is_number(cell) for cell in cells)
            return score_header(cells), -candidate.line_number, n_numbers, len(cells)

        return max(candidates, key=rank)

    def _parse(self, delimiter: str, strict: bool) -> Iterator[tuple[int, list[str]]]:
        """Yield the line number and cells of each row that is not blank.

        A malformed row is an error if `strict` is set, and otherwise ends the rows quietly.
        """
        reader = csv.reader(self.lines(), delimiter=delimiter, skipinitialspace=True)
        try:
            for cells in reader:
                if any(cell.strip(BLANK_CHARACTERS) for cell in cells):
                    yield reader.line_num, cells
        except csv.Error as error:
            if strict:
                raise DgflowError(f"{self.path}, row {reader.line_num}: {error}") from error


def is_number(cell: str) -> bool:
    """Return whether a cell holds a number, written with either decimal mark."""
    return _NUMBER_WITH_EITHER_MARK.fullmatch(cell.strip()) is not None


def looks_like_data(cells: Sequence[str]) -> bool:
    """Return whether a row names an image or is mostly numbers, and so is probably no header."""
    texts = [cell.strip() for cell in cells if cell.strip()]
    if any(is_image(text) for text in texts):
        return True

    # A header may simply number the columns, from 0 as pandas does, or from 1.
    for start in (0, 1):
        if set(texts) == {str(start + index) for index in range(len(texts))}:
            return False
    n_numbers = sum(is_number(text) for text in texts)
    return n_numbers >= len(texts) / 2
