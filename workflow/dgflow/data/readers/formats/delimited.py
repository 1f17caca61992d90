"""Read CSV and its relatives as people, spreadsheets and R save them.

pyarrow parses each stretch of lines that is regular. Python's csv module, which is several times
slower, parses a stretch that has rows of unequal length, or a space before a quote.
"""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from dgflow.core.errors import DgflowError
from dgflow.core.text import encoding_of, format_suffix, open_text
from dgflow.data.readers.formats.base import (
    Block,
    HeaderScorer,
    NumberedRow,
    TableFile,
    block_bytes,
    gather_blocks,
)
from dgflow.data.readers.formats.header import (
    BLANK_CHARACTERS,
    find_header,
    is_blank,
    is_number,
    looks_like_data,
    resembles_rows_below,
    split_rows,
)

# This is put after the last line, and becomes part of a cell only if a quote is never closed.
END_MARK = "\0"
# A stretch is made at most this many lines longer, so as not to end within a quoted cell.
MAX_LINES_ADDED = 100


class DelimitedFile(TableFile):
    """A table in a text file, with commas, semicolons, tabs, bars or spaces between its cells.

    Parameters
    ----------
    path : Path
        The file, which may be compressed.
    score_header : callable
        Rates a row as the header. The first row with the highest score is taken.
    encoding : str or None
        The file's encoding, or None to detect it.

    Attributes
    ----------
    min_cells : int
        A row that ends before so many cells is a fault. Any other is filled up with empty cells.
    """

    def __init__(self, path: Path, score_header: HeaderScorer, encoding: str | None) -> None:
        self.path = path
        self.encoding = encoding or encoding_of(path)
        self._found = find_header(path, self.encoding, score_header)
        self.delimiter = self._found.delimiter
        self.header = self._found.cells
        self.min_cells = 0
        self._header_line = self._found.line_number
        if self._has_row_names():
            self.header = ["", *self.header]

    @property
    def lacks_header(self) -> bool:
        """Whether the row that was taken for the header looks like data."""
        if format_suffix(self.path) == ".data" and resembles_rows_below(self._found):
            return True
        return looks_like_data(self._found.cells)

    def treat_header_as_data(self) -> None:
        """Read the first row as data, and name the columns "column 1", "column 2" and so on."""
        cells = self._found.cells
        if not self._found.is_first_row:
            raise DgflowError(
                f"{self.path}: row {self._header_line} has {len(cells)} cells of data, but the "
                "lines above it are neither data nor a header with that many columns. Correct or "
                "delete those lines."
            )
        self.header = [f"column {index + 1}" for index in range(self._count_used_columns())]
        self._header_line = 0

    def blocks(self) -> Iterator[Block]:
        """Yield the rows in blocks, without empty rows and repeated headers."""
        with open_text(self.path, self.encoding) as file:
            lines_read = len(list(islice(file, self._header_line)))
            while text := _read_stretch(file, block_bytes(len(self.header))):
                if "\0" in text:
                    raise DgflowError(
                        f"{self.path} holds a NUL byte, so it is damaged or is not text."
                    )
                if block := self._parse_regular(text, lines_read):
                    blocks = [block]
                else:
                    rows = self._parse_irregular(text, file, lines_read)
                    # Between spaces, an empty cell leaves no trace of where it was.
                    min_cells = len(self.header) if self.delimiter == " " else self.min_cells
                    blocks = list(gather_blocks(rows, len(self.header), min_cells))
                lines_read = int(blocks[-1].row_numbers[-1])
                for block in map(self._keep_examples, blocks):
                    if len(block.row_numbers) > 0:
                        yield block

    def _count_used_columns(self) -> int:
        """Return the number of columns, without the empty ones that trailing delimiters leave."""
        n_cells = len(self._found.cells)
        width = 0
        # A row of another length, or an unclosed quote, is reported when the blocks are read.
        with open_text(self.path, self.encoding) as file, suppress(csv.Error):
            for _, cells in split_rows(file, self.delimiter):
                while len(cells) == n_cells and not is_blank(cells[width:]):
                    width += 1
                if width == n_cells:
                    break
        return width

    def _has_row_names(self) -> bool:
        """Return whether each row starts with a name that has no header above it, as in R."""
        rows = self._found.rows_below
        if {len(cells) for cells in rows} != {len(self.header) + 1}:
            return False
        if len({cells[0] for cells in rows}) < len(rows) or is_blank([cells[-1] for cells in rows]):
            return False
        if self.delimiter in " \t":
            return all(cells[0].isdigit() or not is_number(cells[0]) for cells in rows)
        # A stray comma gives a surplus cell too, so here the names must be quoted, as R does.
        with open_text(self.path, self.encoding) as file:
            return next(islice(file, self._header_line, None)).startswith('"')

    def _parse_regular(self, text: str, lines_read: int) -> Block | None:
        """Return the rows in some lines, or None unless they are complete and of one length."""
        has_padding = " " in text and self.delimiter + " " in text
        if has_padding and self.delimiter == " ":
            return None
        if '"' in text and _has_space_before_quoted_cell(text, self.delimiter):
            return None
        width = len(self.header)
        ends_with_delimiter = all(cells[width:] == [""] for cells in self._found.rows_below)
        data = text.encode()
        try:
            columns = _split_columns(data, self.delimiter, width + int(ends_with_delimiter))
        except pa.ArrowInvalid:
            return None
        if ends_with_delimiter and not _rows_equal_to([""], columns[width:]).all():
            return None

        lines_per_row = np.ones(len(columns[0]), dtype=np.int64)
        if '"' in text:
            n_lines = len(data.splitlines())
            # A quoted cell may span lines. The search ends once all lines are accounted for.
            for column in columns:
                if lines_per_row.sum() < n_lines:
                    lines_per_row += pc.count_substring(column, "\n").fill_null(0).to_numpy()
            last_cell = columns[-1][-1].as_py() or ""
            may_end_within_quotes = last_cell.endswith(("\n", "\r")) or text.count('"') % 2 == 1
            if may_end_within_quotes or lines_per_row.sum() != n_lines:
                return None
        if has_padding:
            columns = [pc.ascii_ltrim(column, " ") for column in columns]
        return Block(lines_read + lines_per_row.cumsum(), columns[:width], {})

    def _parse_irregular(
        self, text: str, file: io.TextIOWrapper, lines_read: int
    ) -> Iterator[NumberedRow]:
        """Yield the rows in some lines, and read on in the file if the last one is incomplete."""
        lines = io.StringIO(text, newline="").readlines()
        line_number = 0
        try:
            for end_line, cells in split_rows(chain(lines, file, [END_MARK]), self.delimiter):
                if cells and cells[-1].rstrip().endswith(END_MARK):
                    raise csv.Error("the file ends within a cell")
                line_number = end_line
                yield lines_read + line_number, cells
                if line_number >= len(lines):
                    return
        except csv.Error as error:
            raise DgflowError(
                f"{self.path}, row {lines_read + line_number + 1}: {error}. Check for a quote "
                "that is not closed."
            ) from error

    def _keep_examples(self, block: Block) -> Block:
        """Return a block without its empty rows and its copies of the header."""
        is_dropped = _rows_equal_to([""] * len(self.header), block.columns)
        # Under a header of numbers, such as "0,1", a row may equal the header and still be data.
        if self._header_line > 0 and not all(map(is_number, self.header)):
            is_dropped |= _rows_equal_to(self._found.cells, block.columns)
        is_dropped[list(block.faults)] = False
        if not is_dropped.any():
            return block
        kept = np.flatnonzero(~is_dropped)
        faults = {int(kept.searchsorted(row)): count for row, count in block.faults.items()}
        return Block(block.row_numbers[kept], [cells.take(kept) for cells in block.columns], faults)


def _read_stretch(file: io.TextIOWrapper, size: int) -> str:
    """Read about `size` characters, up to the end of a line that is likely to end a row."""
    lines = [file.read(size) + file.readline()]
    n_quotes = lines[0].count('"') if '"' in lines[0] else 0
    while n_quotes % 2 == 1 and len(lines) <= MAX_LINES_ADDED:
        lines.append(file.readline())
        n_quotes += lines[-1].count('"')
    return "".join(lines)


def _has_space_before_quoted_cell(text: str, delimiter: str) -> bool:
    """Return whether a cell's opening quote follows a space, where pyarrow does not see it."""
    if delimiter == " " or ' "' not in text:
        return False
    return re.search(rf'(^|{re.escape(delimiter)}) +"', text, re.MULTILINE) is not None


def _split_columns(data: bytes, delimiter: str, width: int) -> list[pa.Array]:
    """Parse lines of UTF-8 into columns of text. An empty cell is null, as is a blank line."""
    types = {str(index): pa.string() for index in range(width)}
    table = pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(
            use_threads=False, block_size=len(data) + 1, column_names=list(types)
        ),
        pyarrow.csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
        pyarrow.csv.ConvertOptions(
            column_types=types, null_values=[""], strings_can_be_null=True, check_utf8=False
        ),
    )
    [batch] = table.combine_chunks().to_batches()
    return batch.columns


def _rows_equal_to(cells: list[str], columns: list[pa.Array]) -> NDArray[np.bool_]:
    """Return which rows hold these cells, apart from blanks around them."""
    is_equal = np.ones(len(columns[0]), dtype=bool)
    for cell, column in zip(cells, columns, strict=False):
        texts = pc.utf8_trim(column.filter(is_equal), BLANK_CHARACTERS).fill_null("")
        matches = pc.equal(texts, cell.strip(BLANK_CHARACTERS))
        is_equal[is_equal] = matches.to_numpy(zero_copy_only=False)
        if not is_equal.any():
            break
    return is_equal
