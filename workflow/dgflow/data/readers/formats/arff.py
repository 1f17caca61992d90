"""Read Weka's ARFF files, whose header declares each column's name and type.

SciPy's reader refuses string attributes, sparse rows and accented categories, all of which are
common on OpenML, so the lines are split here.
"""

import re
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from dgflow.core.errors import DgflowError
from dgflow.core.text import encoding_of, open_text
from dgflow.data.readers.formats.base import Block, NumberedRow, TableFile, gather_blocks

NUMERIC_TYPES = ("numeric", "real", "integer")
MISSING = "?"

_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.+)", re.IGNORECASE)
# In a sparse row, each cell starts with the index of its column.
_CELL = re.compile(rf"(?:^|,)\s*((?:\d+\s+)?(?:{_QUOTED})\s*(?=,|$)|[^,]*)")
_WORD = re.compile(rf"{_QUOTED}|\S+")
# A comment starts with a percent sign that is not within quotes or within a word.
_QUOTED_OR_COMMENT = re.compile(rf"({_QUOTED})|(?<!\S)%.*")


class ArffFile(TableFile):
    """An ARFF file. Its nominal attributes are categories, and the others are left as text."""

    def __init__(self, path: Path, encoding: str | None) -> None:
        self.path = path
        self.header: list[str] = []
        self._encoding = encoding or encoding_of(path)
        self._nominal_columns: set[int] = set()
        # A sparse row leaves out each zero, and each attribute's first category.
        self._sparse_defaults: list[str] = []
        for line_number, line in self._lines():
            if line.casefold().startswith("@attribute"):
                self._add_attribute(line_number, line)
            elif line.casefold().startswith("@data") and self.header:
                self._data_line = line_number
                return
        raise DgflowError(
            f"{path} is not a valid ARFF file. It needs `@attribute` lines followed by `@data`."
        )

    def blocks(self) -> Iterator[Block]:
        """Yield the rows in blocks."""
        for block in gather_blocks(self._rows(), len(self.header), min_cells=len(self.header)):
            for index, column in enumerate(block.columns):
                column = pc.utf8_trim_whitespace(column)
                column = pc.if_else(pc.equal(column, MISSING), pa.scalar(None, pa.string()), column)
                is_nominal = index in self._nominal_columns
                block.columns[index] = column.dictionary_encode() if is_nominal else column
            yield block

    def _lines(self) -> Iterator[tuple[int, str]]:
        """Yield the number and text of each line that is neither blank nor a comment."""
        with open_text(self.path, self._encoding) as file:
            for line_number, line in enumerate(file, start=1):
                if "%" in line:
                    line = _QUOTED_OR_COMMENT.sub(r"\1", line)
                if line := line.strip():
                    yield line_number, line

    def _add_attribute(self, line_number: int, line: str) -> None:
        """Add the column that an `@attribute` line declares."""
        match = _ATTRIBUTE.fullmatch(line)
        name, kind = match.groups() if match else ("", "")
        if kind.startswith("{"):
            self._nominal_columns.add(len(self.header))
            self._sparse_defaults.append(_unquote(_CELL.findall(kind.strip("{}"))[0]))
        elif kind.casefold().startswith(NUMERIC_TYPES):
            self._sparse_defaults.append("0")
        elif kind.casefold().startswith(("string", "date")):
            self._sparse_defaults.append(MISSING)
        else:
            raise DgflowError(
                f"{self.path}, row {line_number}: '{line}' is not a numeric, nominal, string or "
                "date attribute. Save the table with one value in each cell."
            )
        self.header.append(_unquote(name))

    def _rows(self) -> Iterator[NumberedRow]:
        """Yield the number and cells of each line of data."""
        for line_number, line in self._lines():
            if line_number <= self._data_line:
                continue
            if line.startswith("{") and line.endswith("}"):
                cells = self._expand_sparse(line_number, line)
            elif "," not in line:
                cells = [_unquote(cell) for cell in _WORD.findall(line)]
            elif "'" in line or '"' in line:
                cells = [_unquote(cell) for cell in _CELL.findall(line)]
            else:
                cells = line.split(",")
            yield line_number, cells

    def _expand_sparse(self, line_number: int, line: str) -> list[str]:
        """Return all the cells of a row such as `{0 1.5, 3 'a b'}`."""
        cells = list(self._sparse_defaults)
        entries = line[1:-1]
        try:
            for entry in filter(None, _CELL.findall(entries)):
                index, value = entry.split(maxsplit=1)
                cells[int(index)] = _unquote(value)
        except (ValueError, IndexError) as error:
            raise DgflowError(
                f"{self.path}, row {line_number} is not a valid sparse row. It should look like "
                f"{{0 1.5, 3 yes}}, with indices below {len(cells)} and no instance weight."
            ) from error
        return cells


def _unquote(cell: str) -> str:
    """Return a cell's text without its quotes and its escaping backslashes."""
    cell = cell.strip()
    if len(cell) > 1 and cell[0] == cell[-1] and cell[0] in "'\"":
        return re.sub(r"""\\(['"%\\])""", r"\1", cell[1:-1])
    return cell
