"""One model of a table, rendered as CSV, Markdown, LaTeX and HTML."""

import csv
import html
import io
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

import pandas as pd

from dgflow.core.names import spreadsheet_safe

MISSING = "–"
_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"},
    **{"[": "{[}", "]": "{]}", "*": "{*}", "–": "--", "\n": " ", "\r": " "},
    **{"±": r"$\pm$", "₂": r"$_2$", "λ": r"$\lambda$", "δ": r"$\delta$", "√": r"$\surd$"},
}


@dataclass(frozen=True)
class Number:
    value: float
    spread: float | None = None
    n: int | None = None
    form: str = ".1f"

    def parts(self) -> tuple[str, str]:
        value, spread = (
            "" if number is None or math.isnan(number) else format(number, f"z{self.form}")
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

    def csv(self) -> str:
        """Spreads and counts get columns of their own, so that every number stays a number."""
        columns: list[list[str]] = []
        for index, name in enumerate(self.columns):
            entries = [row[index] for row in self.rows]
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
            columns.append(["Notes", *[" ".join(self.notes)] * len(self.rows)])
        text = io.StringIO()
        rows = zip(*columns, strict=True)
        csv.writer(text, lineterminator="\n").writerows(map(spreadsheet_safe, row) for row in rows)
        return text.getvalue()

    def markdown(self) -> str:
        def escape(text: str) -> str:
            special = r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])"
            return re.sub(special, r"\\\g<0>", " ".join(text.split()))

        lines = [
            [escape(name) for name in self._shown],
            ["--:" if n else ":--" for n in self._numeric],
        ]
        for heading, rows in self._sections(escape):
            lines += [[f"**{heading}**", *[""] * (len(self._shown) - 1)]] if heading else []
            lines += rows
        grid = "\n".join(f"| {' | '.join(line)} |" for line in lines)
        return f"**{escape(self.title)}**\n\n{grid}\n\n{escape(self.legend)}\n"

    def latex(self) -> str:
        def escape(text: str) -> str:
            return "".join(_LATEX.get(character, character) for character in text)

        lines = [
            r"% Needs \usepackage{booktabs}",
            r"\begin{table}",
            r"\centering\small",
            rf"\caption{{{escape(self.title)}. {escape(self.legend)}}}",
            rf"\begin{{tabular}}{{{''.join('r' if n else 'l' for n in self._numeric)}}}",
            r"\toprule",
            " & ".join(map(escape, self._shown)) + r" \\",
        ]
        for heading, rows in self._sections(escape):
            lines.append(r"\midrule")
            if heading:
                lines.append(rf"\multicolumn{{{len(self._shown)}}}{{l}}{{\textit{{{heading}}}}} \\")
            lines += [" & ".join(row) + r" \\" for row in rows]
        return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", r"\end{table}", ""])

    def html(self) -> str:
        def row(tag: str, texts: Sequence[str]) -> str:
            kinds = [' class="number"' if numeric else "" for numeric in self._numeric]
            cells = (
                f"<{tag}{kind}>{text}</{tag}>" for kind, text in zip(kinds, texts, strict=True)
            )
            return f"<tr>{''.join(cells)}</tr>"

        lines = [f"<table><thead>{row('th', [html.escape(name) for name in self._shown])}</thead>"]
        for heading, rows in self._sections(html.escape):
            top = f'<tr><th colspan="{len(self._shown)}">{heading}</th></tr>' if heading else ""
            lines += [f"<tbody>{top}", *(row("td", texts) for texts in rows), "</tbody>"]
        return "\n".join([*lines, "</table>"])

    @property
    def _shown(self) -> Sequence[str]:
        return self.columns[self.heading_columns :]

    @property
    def _numeric(self) -> list[bool]:
        shown = range(self.heading_columns, len(self.columns))
        return [any(isinstance(row[index], Number) for row in self.rows) for index in shown]

    @property
    def legend(self) -> str:
        return " ".join([self.caption, *self.notes])

    def _sections(self, escape: Callable[[str], str]) -> Iterator[tuple[str, list[list[str]]]]:
        split = self.heading_columns
        for heading, rows in groupby(self.rows, key=lambda row: row[:split]):
            texts = [[escape(self._text(entry)) for entry in row[split:]] for row in rows]
            yield escape(": ".join(filter(None, map(str, heading)))), texts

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
