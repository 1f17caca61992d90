"""The text of a table, arranged in sections, and the ways to make a wide table narrower."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

MAX_VALUE_COLUMNS = 14


@dataclass(frozen=True)
class TableCell:
    """The text of one cell, and whether to highlight it as the best score."""

    text: str
    is_best: bool = False


@dataclass(frozen=True)
class TableSection:
    """A group of rows under one heading, which may be empty."""

    heading: str
    rows: list[list[TableCell]]


@dataclass(frozen=True)
class TableLayout:
    """A table whose numbers are already formatted, ready to be written in any format.

    The columns before the first numeric one are *label columns*: they say what a row is. The
    others are *value columns*.

    Parameters
    ----------
    columns : sequence of str
        The name of each column.
    is_numeric : sequence of bool
        Whether each column holds numbers, which are aligned to the right.
    sections : sequence of TableSection
        The rows, grouped under their headings.
    """

    columns: Sequence[str]
    is_numeric: Sequence[bool]
    sections: Sequence[TableSection]

    @property
    def label_count(self) -> int:
        """The number of label columns."""
        if any(self.is_numeric):
            return self.is_numeric.index(True)
        return len(self.columns)

    @property
    def value_count(self) -> int:
        """The number of value columns."""
        return len(self.columns) - self.label_count

    @property
    def rows(self) -> list[list[TableCell]]:
        """The rows of all sections, in order."""
        return [row for section in self.sections for row in section.rows]

    def narrowed(self, max_value_columns: int = MAX_VALUE_COLUMNS) -> list["TableLayout"]:
        """Return tables that together hold every cell, each with few enough columns.

        A very wide table is first transposed, if that makes it narrower. What is still too wide is
        split into parts that each repeat the label columns.

        Parameters
        ----------
        max_value_columns : int
            The largest number of value columns in one part.

        Returns
        -------
        list of TableLayout
            The parts, from left to right. A table that is narrow already has only one.
        """
        longest_section = max((len(section.rows) for section in self.sections), default=0)
        if self.value_count > max(MAX_VALUE_COLUMNS, longest_section):
            layouts = self._transposed()
        else:
            layouts = [self]
        return [part for layout in layouts for part in layout._split_columns(max_value_columns)]

    def _split_columns(self, max_value_columns: int) -> list["TableLayout"]:
        if self.value_count <= max_value_columns:
            return [self]
        # The parts are of similar width, so that the last is not left with a single column.
        part_count = math.ceil(self.value_count / max_value_columns)
        part_width = math.ceil(self.value_count / part_count)
        label_indices = range(self.label_count)
        value_indices = range(self.label_count, len(self.columns))
        return [
            self._select_columns([*label_indices, *value_indices[start : start + part_width]])
            for start in range(0, self.value_count, part_width)
        ]

    def _select_columns(self, indices: Sequence[int]) -> "TableLayout":
        sections = []
        for section in self.sections:
            rows = [[row[index] for index in indices] for row in section.rows]
            sections.append(TableSection(section.heading, rows))
        return TableLayout(
            columns=[self.columns[index] for index in indices],
            is_numeric=[self.is_numeric[index] for index in indices],
            sections=sections,
        )

    def _transposed(self) -> list["TableLayout"]:
        """Swap rows and value columns.

        Row names become column names, so neighbouring sections stay in one table only if their
        rows have the same names.
        """
        layouts = []
        for row_names, sections in groupby(self.sections, key=self._row_names):
            layout = TableLayout(
                columns=["", *row_names],
                is_numeric=[False] + [True] * len(row_names),
                sections=[self._transposed_section(section) for section in sections],
            )
            layouts.append(layout)
        return layouts

    def _row_names(self, section: TableSection) -> list[str]:
        """Name each row by joining its labels."""
        names = []
        for row in section.rows:
            labels = [cell.text for cell in row[: self.label_count] if cell.text]
            names.append(", ".join(labels))
        return names

    def _transposed_section(self, section: TableSection) -> TableSection:
        rows = []
        for index in range(self.label_count, len(self.columns)):
            values = [row[index] for row in section.rows]
            rows.append([TableCell(self.columns[index]), *values])
        return TableSection(section.heading, rows)
