"""A table of results, which can be written as CSV, Markdown, LaTeX, HTML or plain text."""

import csv
import io
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

import pandas as pd

from dgflow.core.names import spreadsheet_safe
from dgflow.report.latex import to_latex
from dgflow.report.layout import TableCell, TableLayout, TableSection
from dgflow.report.names import NO_DISPLAY_NAMES, DisplayNames
from dgflow.report.text_formats import to_html, to_markdown, to_plain_text

MISSING = "–"

ORDERED_COLUMNS = ("Method", "Algorithm", "Candidate", "Model", "Backbone", "Dataset")
"""The config's `display_order` sorts rows by the names in these columns."""

_INTERVAL = re.compile(r"[-+]?[\d.]+ to [-+]?[\d.]+")


@dataclass(frozen=True)
class Number:
    """A number in a table, such as 70.0 ± 1.5.

    Parameters
    ----------
    value : float
        The number. NaN is shown as a missing value.
    spread : float, optional
        The number after the ± sign, usually a standard error.
    n : int, optional
        How many runs the value summarises. It is shown if the table has `shows_n`.
    form : str
        The format specification of the value and the spread.
    ranked : bool
        Whether this is a score that is shown in bold if it is the best of its column and section.
    greater_is_better : bool
        Whether the best of the ranked scores is the highest, as opposed to the lowest.
    """

    value: float
    spread: float | None = None
    n: int | None = None
    form: str = ".1f"
    ranked: bool = False
    greater_is_better: bool = field(default=True, kw_only=True)

    def parts(self) -> tuple[str, str]:
        """Return the value and the spread as text. A part that is missing is an empty string."""
        value = self._format(self.value)
        spread = self._format(self.spread) if value else ""
        return value, spread

    def _format(self, number: float | None) -> str:
        if number is None or math.isnan(number):
            return ""
        # The option "z" prints a negative number that rounds to zero as 0.0, and not as -0.0.
        return format(number, self.form.replace(".", "z."))


Entry = str | Number


@dataclass(frozen=True)
class Table:
    """A table of text and numbers, with its title and caption.

    Parameters
    ----------
    title, caption : str
        The text above and below the table. It is pasted into papers, so the caption says all that a
        reader needs, such as the units, and names no file, table, command or config key.
    columns : sequence of str
        The name of each column.
    rows : sequence of sequences of str or Number
        One entry for each column, in each row.
    heading_columns : int
        How many of the first columns are shown as section headings. Neighbouring rows that agree
        in these columns form a section. In CSV they remain ordinary columns.
    notes : sequence of str
        Sentences for the person who ran dgflow. They follow the caption in the report, and fill a
        last column, `Notes`, in CSV. LaTeX and Markdown leave them to the file beside the table.
    shows_n : bool
        Whether to show how many runs each number summarises, as a partial report does.
    ranks_across : bool
        Whether the best score is marked in each row, as opposed to each column of a section.
    csv_only_rows : sequence of sequences of str or Number
        Further rows, which only the CSV file has.
    findings : sequence of str
        Paragraphs that say what the table shows. They precede it in the report, and are also in the
        file beside it.
    caveats : sequence of str
        Notes that a paper's reader needs too, such as that a row is not comparable with the others.
        They are shown wherever `notes` are, and also end the caption in LaTeX and Markdown.
    csv_only_columns : sequence of str
        The names of those columns that only the CSV file has.
    literal_columns : sequence of str
        The columns whose text is not a name, and so is never replaced by a display name. For
        example, a hyperparameter's value 0 must not be taken for a domain that is called 0.

    Examples
    --------
    >>> rows = [["ERM", Number(70, spread=1.5)]]
    >>> print(Table("Accuracy", "In percent.", ["Method", "Average"], rows).plain())
      Method     Average
      ERM     70.0 ± 1.5
    """

    title: str
    caption: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Entry]]
    heading_columns: int = 0
    notes: Sequence[str] = field(default_factory=tuple)
    shows_n: bool = False
    ranks_across: bool = False
    csv_only_rows: Sequence[Sequence[Entry]] = ()
    findings: Sequence[str] = ()
    caveats: Sequence[str] = ()
    csv_only_columns: Sequence[str] = ()
    literal_columns: Sequence[str] = ()

    @property
    def legend(self) -> str:
        """The caption, followed by the caveats and the notes."""
        return " ".join([self.caption, *self.caveats, *self.notes])

    @property
    def paper_caption(self) -> str:
        """The caption, the caveats, and the meaning of any bold type and counts in the table."""
        sentences = [self.caption, *self.caveats]
        if any(cell.is_best for row in self._layout().rows for cell in row):
            scope = "row" if self.ranks_across else "column"
            sentences.append(f"Bold marks the best score in each {scope}.")
        if self.shows_n:
            sentences.append("The number of runs behind a value is given as n.")
        return " ".join(sentences)

    def renamed(self, names: DisplayNames) -> "Table":
        """Return a copy that uses the config's `display_names` in its header and rows."""

        def rename(column: str, entry: Entry) -> Entry:
            if isinstance(entry, Number) or column in self.literal_columns:
                return entry
            return names.show(entry)

        columns = [names.show(name) for name in self.columns]
        rows = [list(map(rename, self.columns, row)) for row in self.rows]
        return replace(self, columns=columns, rows=rows)

    def ordered(self, names: DisplayNames) -> "Table":
        """Return a copy of a renamed table, with each section's rows in the `display_order`."""
        name_columns = [
            index
            for index, column in enumerate(self.columns)
            if column in ORDERED_COLUMNS and index >= self.heading_columns
        ]

        def sort_key(row: Sequence[Entry]) -> list[int]:
            return names.sort_key(*(str(row[index]) for index in name_columns))

        rows = []
        for _, section_rows in groupby(self.rows, key=lambda row: row[: self.heading_columns]):
            rows += sorted(section_rows, key=sort_key)
        return replace(self, rows=rows)

    def csv(self) -> str:
        """Return the table as CSV, with separate columns for spreads and counts."""
        rows = [*self.rows, *self.csv_only_rows]
        csv_columns = []
        for index, name in enumerate(self.columns):
            csv_columns += self._csv_columns(name, [row[index] for row in rows])
        if notes := " ".join([*self.caveats, *self.notes]):
            csv_columns.append(["Notes"] + [notes] * len(rows))

        buffer = io.StringIO()
        writer = csv.writer(buffer, lineterminator="\n")
        for csv_row in zip(*csv_columns, strict=True):
            writer.writerow(spreadsheet_safe(text) for text in csv_row)
        return buffer.getvalue()

    def markdown(self) -> str:
        """Return the title, the table and its caption as Markdown."""
        return to_markdown(self._layout(), self.title, self.paper_caption)

    def latex(self, label: str = "table", names: DisplayNames = NO_DISPLAY_NAMES) -> str:
        """Return the table as LaTeX floats with a caption and the label `tab:<label>`."""
        return to_latex(self._layout(), self.title, self.paper_caption, label, names)

    def html(self) -> str:
        """Return the table as HTML, without its title and legend."""
        return to_html(self._layout())

    def plain(self) -> str:
        """Return the table as text for a terminal, without its title and legend."""
        return to_plain_text(self._layout())

    def _csv_columns(self, name: str, entries: Sequence[Entry]) -> list[list[str]]:
        """Return a column's values, and any spreads and counts, each headed by its name."""
        values = []
        spreads = []
        counts = []
        for entry in entries:
            if isinstance(entry, Number):
                value, spread = entry.parts()
                count = "" if entry.n is None else str(entry.n)
            else:
                value, spread, count = entry, "", ""
            values.append(value)
            spreads.append(spread)
            counts.append(count)

        columns = [[name, *values]]
        if any(spreads):
            columns.append([f"{name} ±", *spreads])
        if self.shows_n and any(counts):
            columns.append([f"{name} n", *counts])
        return columns

    def _layout(self) -> TableLayout:
        """Format the entries, group the rows into sections, and mark the best scores."""
        shown = [
            index for index, name in enumerate(self.columns) if name not in self.csv_only_columns
        ]
        heading_indices = [index for index in shown if index < self.heading_columns]
        cell_indices = [index for index in shown if index >= self.heading_columns]
        sections = []
        for entries, rows in groupby(self.rows, key=lambda row: row[: self.heading_columns]):
            heading = ": ".join(str(entries[index]) for index in heading_indices if entries[index])
            cells = self._section_cells([[row[index] for index in cell_indices] for row in rows])
            sections.append(TableSection(heading, cells))
        is_numeric = [any(_is_numeric(row[index]) for row in self.rows) for index in cell_indices]
        return TableLayout([self.columns[index] for index in cell_indices], is_numeric, sections)

    def _section_cells(self, rows: Sequence[Sequence[Entry]]) -> list[list[TableCell]]:
        if self.ranks_across:
            return [self._ranked_cells(row) for row in rows]
        columns = [self._ranked_cells(column) for column in zip(*rows, strict=True)]
        return [list(row) for row in zip(*columns, strict=True)]

    def _ranked_cells(self, entries: Sequence[Entry]) -> list[TableCell]:
        """Format the entries of one column or row, and mark the best of their scores."""
        best_score = _best_score(entries)
        return [
            TableCell(self._cell_text(entry), is_best=_printed_score(entry) == best_score)
            for entry in entries
        ]

    def _cell_text(self, entry: Entry) -> str:
        if isinstance(entry, str):
            return entry
        value, spread = entry.parts()
        text = value or MISSING
        if spread:
            text += f" ± {spread}"
        if self.shows_n and entry.n is not None:
            text += f" (n={entry.n})"
        return text


def _is_numeric(entry: Entry) -> bool:
    """Return whether an entry is a number, or an interval such as "-0.4 to +1.2"."""
    return isinstance(entry, Number) or _INTERVAL.fullmatch(entry) is not None


def _best_score(entries: Sequence[Entry]) -> str | None:
    """Return the best ranked score as it is printed, or None if there are fewer than two.

    Comparing printed scores lets those that look equal all count as the best.
    """
    ranked = [entry for entry in entries if isinstance(entry, Number) and entry.ranked]
    scores = [_printed_score(number) for number in ranked if not math.isnan(number.value)]
    if len(scores) < 2:
        return None
    if all(number.greater_is_better for number in ranked):
        return max(scores, key=float)
    return min(scores, key=float)


def _printed_score(entry: Entry) -> str:
    """Return the value of a ranked number as text, and an empty string for any other entry."""
    if isinstance(entry, Number) and entry.ranked:
        value, _ = entry.parts()
        return value
    return ""


def listing_csv(frame: pd.DataFrame) -> str:
    """Return a data frame as CSV, in which a spreadsheet will take no text for a formula.

    The frame's text columns are escaped in place.
    """
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        frame[name] = frame[name].map(_escape_if_text)
    return frame.to_csv(index=False, lineterminator="\n")


def _escape_if_text(value: object) -> object:
    return spreadsheet_safe(value) if isinstance(value, str) else value
