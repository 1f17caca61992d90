"""One model of a table, rendered as CSV, Markdown, LaTeX, HTML and plain text."""

import csv
import html
import io
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

import pandas as pd

from dgflow.core.names import displayed, spreadsheet_safe
from dgflow.report.grid import Grid, Shown
from dgflow.report.latex import latex_of

MISSING = "–"


@dataclass(frozen=True)
class Number:
    value: float
    spread: float | None = None
    n: int | None = None
    form: str = ".1f"
    ranked: bool = False
    """Whether it is a score that competes to be the best of its column and section."""
    greater_is_better: bool = field(default=True, kw_only=True)
    """Whether the best of the ranked scores is the highest, as opposed to the lowest."""

    def parts(self) -> tuple[str, str]:
        value, spread = (
            ""
            if number is None or math.isnan(number)
            else format(number, self.form.replace(".", "z."))
            for number in (self.value, self.spread)
        )
        return value, spread if value else ""


Entry = str | Number


@dataclass(frozen=True)
class Table:
    title: str
    caption: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Entry]]
    heading_columns: int = 0
    """This many first columns are shown as headings over their rows, except in CSV."""
    notes: Sequence[str] = field(default_factory=tuple)
    shows_n: bool = False
    ranks_across: bool = False
    """Whether scores compete within their row instead."""
    csv_only_rows: Sequence[Sequence[Entry]] = ()

    def renamed(self, display_names: Mapping[str, str]) -> "Table":
        rows = [
            [displayed(entry, display_names) if isinstance(entry, str) else entry for entry in row]
            for row in self.rows
        ]
        return replace(self, columns=[displayed(c, display_names) for c in self.columns], rows=rows)

    def csv(self) -> str:
        """Spreads and counts get columns of their own, so that every number stays a number."""
        columns, every = list[list[str]](), [*self.rows, *self.csv_only_rows]
        for index, name in enumerate(self.columns):
            entries = [row[index] for row in every]
            parts = [e.parts() if isinstance(e, Number) else (e, "") for e in entries]
            columns.append([name, *(value for value, _ in parts)])
            if any(spread for _, spread in parts):
                columns.append([f"{name} ±", *(spread for _, spread in parts)])
            counts = [getattr(entry, "n", None) for entry in entries]
            if self.shows_n and any(count is not None for count in counts):
                columns.append(
                    [f"{name} n", *("" if count is None else str(count) for count in counts)]
                )
        if self.notes:
            columns.append(["Notes", *[" ".join(self.notes)] * len(every)])
        text = io.StringIO()
        rows = zip(*columns, strict=True)
        csv.writer(text, lineterminator="\n").writerows(map(spreadsheet_safe, row) for row in rows)
        return text.getvalue()

    def markdown(self) -> str:
        def escape(text: str) -> str:
            special = r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])"
            return re.sub(special, r"\\\g<0>", " ".join(text.split()))

        parts = []
        for grid in self._grid().fitted():
            lines = [list(map(escape, grid.columns)), ["--:" if n else ":--" for n in grid.numeric]]
            for heading, rows in grid.sections:
                lines += [[f"**{escape(heading)}**", *[""] * (len(grid.columns) - 1)]] * bool(
                    heading
                )
                lines += [[escape(shown.text) for shown in row] for row in rows]
            parts.append("\n".join(f"| {' | '.join(line)} |" for line in lines))
        return "\n\n".join([f"**{escape(self.title)}**", *parts, escape(self.legend)]) + "\n"

    def latex(self, label: str = "table") -> str:
        grid = self._grid()
        has_best = any(shown.is_best for row in grid.rows for shown in row)
        return latex_of(
            grid.fitted(), self.title, self.legend + " The best are bold." * has_best, label
        )

    def html(self) -> str:
        def row(tag: str, entries: Sequence[Shown], numeric: Sequence[bool]) -> str:
            kinds = (' class="number"' if is_number else "" for is_number in numeric)
            texts = (f"<b>{html.escape(t)}</b>" if best else html.escape(t) for t, best in entries)
            cells = (
                f"<{tag}{kind}>{text}</{tag}>" for kind, text in zip(kinds, texts, strict=True)
            )
            return f"<tr>{''.join(cells)}</tr>"

        lines = []
        for grid in self._grid().fitted():
            header = row("th", list(map(Shown, grid.columns)), grid.numeric)
            lines.append(f"<table><thead>{header}</thead>")
            for heading, rows in grid.sections:
                top = f'<tr><th colspan="{len(grid.columns)}">{html.escape(heading)}</th></tr>'
                lines.append(f"<tbody>{top if heading else ''}")
                lines += [*(row("td", entries, grid.numeric) for entries in rows), "</tbody>"]
            lines.append("</table>")
        return "\n".join(lines)

    def plain(self) -> str:
        grid, lines = self._grid(), []
        for heading, rows in grid.sections:
            texts = [grid.columns, *([shown.text for shown in row] for row in rows)]
            widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
            lines += [heading] * bool(heading)
            for first, *rest in texts:
                lines.append(
                    "  ".join(["", first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])])
                )
        return "\n".join(lines)

    @property
    def legend(self) -> str:
        return " ".join([self.caption, *self.notes])

    def _grid(self) -> Grid:
        split, sections = self.heading_columns, []
        for heading, group in groupby(self.rows, key=lambda row: row[:split]):
            rows = [row[split:] for row in group]
            if self.ranks_across:
                shown = list(map(self._with_best, rows))
            else:
                columns = map(self._with_best, zip(*rows, strict=True))
                shown = [list(row) for row in zip(*columns, strict=True)]
            sections.append((": ".join(filter(None, map(str, heading))), shown))
        places = range(split, len(self.columns))
        numeric = [any(isinstance(row[index], Number) for row in self.rows) for index in places]
        return Grid(self.columns[split:], numeric, sections)

    def _with_best(self, rivals: Sequence[Entry]) -> list[Shown]:
        """Scores that look equal are all the best."""
        texts = [e.parts()[0] if isinstance(e, Number) and e.ranked else "" for e in rivals]
        scores = list(filter(None, texts))
        ranked = [entry for entry in rivals if isinstance(entry, Number) and entry.ranked]
        choose_best = max if all(number.greater_is_better for number in ranked) else min
        best = choose_best(scores, key=float) if len(scores) > 1 else None
        return [Shown(self._text(e), text == best) for e, text in zip(rivals, texts, strict=True)]

    def _text(self, entry: Entry) -> str:
        if isinstance(entry, str):
            return entry
        value, spread = entry.parts()
        count = f" (n={entry.n})" if self.shows_n and entry.n is not None else ""
        return (f"{value} ± {spread}" if spread else value or MISSING) + count


def listing_csv(frame: pd.DataFrame) -> str:
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        frame[name] = frame[name].map(lambda v: spreadsheet_safe(v) if isinstance(v, str) else v)
    return frame.to_csv(index=False, lineterminator="\n")
