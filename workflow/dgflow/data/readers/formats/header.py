"""Find the header of a text file, and with it the delimiter, from the file's first rows."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from dgflow.core.errors import DgflowError
from dgflow.core.text import format_suffix, open_text
from dgflow.data.images import is_image
from dgflow.data.readers.formats.base import HeaderScorer

DELIMITERS = (",", ";", "\t", "|")
# A title may stand above the header, so the header is looked for in this many rows.
HEADER_SEARCH_ROWS = 30
# A cell may hold a whole document, which can be longer than the csv module allows by default.
MAX_CELL_LENGTH = 2**24
# These are the space, the tab, the non-breaking space and the end-of-file mark of DOS.
BLANK_CHARACTERS = " \t\xa0\x1a"

_NUMBER_WITH_EITHER_MARK = re.compile(r"[+−-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")


class Header(NamedTuple):
    """One of a file's first rows, split at a delimiter, which may be the header.

    Attributes
    ----------
    score : int
        How much the row looks like the header.
    line_number : int
        The line on which the row ends.
    is_first_row : bool
        Whether only blank lines stand above it.
    rows_below : list of list of str
        The cells of the next few rows.
    """

    score: int
    delimiter: str
    line_number: int
    is_first_row: bool
    cells: list[str]
    rows_below: list[list[str]]


def find_header(path: Path, encoding: str, score_header: HeaderScorer) -> Header:
    """Try each delimiter on the first rows of a file, and return the likeliest header."""
    candidates = []
    for delimiter in DELIMITERS:
        candidates += _candidates(path, encoding, delimiter, score_header)
    if not candidates:
        raise DgflowError(f"{path} is empty.")
    best = _likeliest(candidates)
    if best.score > 0 and len(best.cells) > 1:
        return best

    # Any sentence has spaces, so they are the delimiter only if they give rows of one width.
    spaced = [row for row in _candidates(path, encoding, " ", score_header) if _is_regular(row)]
    if not spaced:
        return best
    best_spaced = _likeliest(spaced)
    is_equally_good = best_spaced.score == best.score and best_spaced.is_first_row
    if best_spaced.score > best.score or (is_equally_good and len(best.cells) == 1):
        return best_spaced
    return best


def _candidates(
    path: Path, encoding: str, delimiter: str, score_header: HeaderScorer
) -> list[Header]:
    """Split the first rows at a delimiter, and rate each as the header."""
    rows = []
    # A wrong delimiter can make a cell longer than the csv module allows.
    with open_text(path, encoding) as file, suppress(csv.Error):
        for line_number, cells in islice(split_rows(file, delimiter), 2 * HEADER_SEARCH_ROWS):
            if not is_blank(cells):
                rows.append((line_number, cells))

    # A `.data` file has no title, and a class in it may be named like a role, as "path" is.
    n_searched = 1 if format_suffix(path) == ".data" else HEADER_SEARCH_ROWS
    candidates = []
    for index, (line_number, cells) in enumerate(rows[:n_searched]):
        rows_below = [cells_below for _, cells_below in rows[index + 1 :]]
        score = score_header(cells)
        candidates.append(Header(score, delimiter, line_number, index == 0, cells, rows_below))
    return candidates


def _likeliest(candidates: list[Header]) -> Header:
    """Return the first row with the highest score, split into the most numbers and cells."""
    best = max(candidates, key=lambda row: (row.score, -row.line_number))
    ties = [
        row for row in candidates if row.score == best.score and row.line_number == best.line_number
    ]
    return max(ties, key=lambda row: (sum(map(is_number, row.cells)), len(row.cells)))


def _is_regular(header: Header) -> bool:
    """Return whether a row has several cells, and most rows below it have as many or one more."""
    width = len(header.cells)
    n_fitting = sum(len(cells) in (width, width + 1) for cells in header.rows_below)
    if not header.rows_below:
        return width > 1 and all(map(is_number, header.cells))
    return width > 1 and n_fitting > len(header.rows_below) / 2


def split_rows(lines: Iterable[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the cells of each row, with the number of the line on which the row ends."""
    if delimiter == " ":
        lines = (line.strip() + "\n" for line in lines)
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_LENGTH))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    for cells in reader:
        yield reader.line_num, cells


def is_blank(cells: Sequence[str]) -> bool:
    """Return whether a row has nothing in any cell."""
    return not any(cell.strip(BLANK_CHARACTERS) for cell in cells)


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


def resembles_rows_below(header: Header) -> bool:
    """Return whether a row holds a number, or a value that comes again in the same column."""
    if any(map(is_number, header.cells)):
        return True
    for cells in header.rows_below:
        pairs = zip(header.cells, cells, strict=False)
        if cells != header.cells and any(name and name == cell for name, cell in pairs):
            return True
    return False
