"""What a table's values tell that its header does not."""

import re
from collections import defaultdict
from dataclasses import dataclass
from itertools import islice
from math import inf, isnan

from dgflow.core.errors import DgflowError
from dgflow.core.names import quoted
from dgflow.data.readers.numbers import number
from dgflow.data.readers.table import ExampleTable
from dgflow.data.readers.table_file import TableFile
from dgflow.data.readers.words import common_start, without_split

NAMELESS = re.compile(r"(column )?\d+")
ROWS_SAMPLED = 1000
ROWS_REMEMBERED = 20
FEWEST_NUMBERED_ROWS = 8


def label_column(file: TableFile) -> str:
    """Of a table without names: the first or the last, if just one of them could be labels."""
    rows, ends = [cells for _, cells in islice(file.rows(), ROWS_SAMPLED)], (-1, 0)
    decimal = file.decimal_mark(list(range(len(file.header))))

    def could_be_labels(place: int) -> bool:
        values = [row[place % len(file.header)] for row in rows if len(row) >= len(file.header)]
        numbers = (number(value, decimal) for value in values)
        return len(set(values)) < len(values) and all(isnan(n) or n.is_integer() for n in numbers)

    fitting = [file.header[place] for place in ends if could_be_labels(place)]
    if len(fitting) != 1:
        lines = " or ".join(f"`columns: {{label: {quoted(file.header[end])}}}`" for end in ends)
        raise DgflowError(f"{file.path} does not name its column of labels. Set {lines}.")
    return fitting[0]


@dataclass
class _Run:
    """Tells in constant memory whether some whole numbers follow one another, in any order."""

    count: int = 0
    total: float = 0
    least: float = inf
    most: float = -inf
    rises: bool = True

    def add(self, value: float) -> None:
        self.rises &= value > self.most
        self.count, self.total = self.count + 1, self.total + value
        self.least, self.most = min(self.least, value), max(self.most, value)

    @property
    def is_unbroken(self) -> bool:
        spans_its_count = self.most - self.least + 1 == self.count
        return spans_its_count and 2 * self.total == self.count * (self.least + self.most)

    @property
    def is_thinned(self) -> bool:
        """As row numbers are once some rows have been filtered out."""
        return self.rises and self.most - self.least < 4 * self.count


def row_numbers(
    table: ExampleTable, columns: list[int], fewest: int = FEWEST_NUMBERED_ROWS
) -> list[int]:
    """Those of the columns that count the rows, or each domain's rows from 0 or 1."""
    runs = {column: defaultdict[str | None, _Run](_Run) for column in columns}
    early = {column: set[tuple[str, float]]() for column in runs}
    for index, (_, cells) in enumerate(table.rows() if columns else ()):
        domain = table.text(cells, "domain")
        for column in list(runs):
            value = number(cells[column], table.decimal)
            if not value.is_integer() or (domain, value) in early[column]:
                del runs[column]
                continue
            if index < ROWS_REMEMBERED:
                early[column].add((domain, value))
            runs[column][None].add(value)
            runs[column][domain].add(value)
        if not runs:
            break
    return [
        column for column, own in runs.items() if own[None].count >= fewest and _counts_rows(own)
    ]


def _counts_rows(runs: dict[str | None, _Run]) -> bool:
    """`runs` is by domain, and under None of all rows."""
    whole, by_domain = runs[None], (run for domain, run in runs.items() if domain is not None)
    restarts = all(run.is_unbroken and run.least in (0, 1) for run in by_domain)
    return whole.is_unbroken or whole.is_thinned or restarts


def domain_depth(table: ExampleTable) -> int | None:
    """Of the first folder, other than a split's, in which a list's paths differ."""
    paths = (
        table.text(cells, "path").replace("\\", "/").split("/")[:-1] for _, cells in table.rows()
    )
    folders = {tuple(map(without_split, names)) for names in paths}
    depth = len(common_start(folders))
    return depth if folders and depth < min(map(len, folders)) else None
