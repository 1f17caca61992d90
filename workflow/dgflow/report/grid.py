"""A table's text as it is shown, and how it is turned or cut to fit."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

MOST_VALUE_COLUMNS = 14


class Shown(NamedTuple):
    text: str
    is_best: bool = False


Section = tuple[str, list[list[Shown]]]
"""A heading, and the rows under it."""


@dataclass(frozen=True)
class Grid:
    columns: Sequence[str]
    numeric: Sequence[bool]
    sections: Sequence[Section]

    @property
    def labels(self) -> int:
        """How many first columns say what a row is. Every part repeats them."""
        return self.numeric.index(True) if any(self.numeric) else len(self.columns)

    @property
    def rows(self) -> list[list[Shown]]:
        return [row for _, rows in self.sections for row in rows]

    def fitted(self) -> list["Grid"]:
        """Itself; or if it is wide, turned where that makes it narrower, and then cut."""
        values = len(self.columns) - self.labels
        longest = max((len(rows) for _, rows in self.sections), default=values)
        grids = self._turned() if values > max(MOST_VALUE_COLUMNS, longest) else [self]
        return [
            part
            for grid in grids
            for part in grid.cut([1] * len(grid.columns), grid.labels + MOST_VALUE_COLUMNS)
        ]

    def cut(self, widths: Sequence[float], room: float) -> Iterator["Grid"]:
        """Into parts that are no wider than `room`."""
        labels = list(range(self.labels))
        kept = labels
        for index in range(self.labels, len(self.columns)):
            if kept != labels and sum(widths[each] for each in (*kept, index)) > room:
                yield self._with_columns(kept)
                kept = labels
            kept = [*kept, index]
        yield self._with_columns(kept)

    def _with_columns(self, kept: Sequence[int]) -> "Grid":
        return Grid(
            [self.columns[index] for index in kept],
            [self.numeric[index] for index in kept],
            [(top, [[row[i] for i in kept] for row in rows]) for top, rows in self.sections],
        )

    def _turned(self) -> Iterator["Grid"]:
        """Each section's rows become columns, so only sections with the same rows stay together."""

        def names_in(section: Section) -> list[str]:
            labels = ((label.text for label in row[: self.labels]) for row in section[1])
            return [", ".join(filter(None, texts)) for texts in labels]

        def turned(rows: list[list[Shown]]) -> list[list[Shown]]:
            columns = zip(map(Shown, self.columns), *rows, strict=True)
            return [list(column) for column in columns][self.labels :]

        for names, alike in groupby(self.sections, names_in):
            sections = [(heading, turned(rows)) for heading, rows in alike]
            yield Grid(["", *names], [False, *[True] * len(names)], sections)
