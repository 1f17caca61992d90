"""Writes a table as LaTeX floats, which need the packages booktabs and graphicx.

LaTeX measures each table, and scales it down if it is wider than the line. To keep the print
readable, this module first wraps long text and splits tables with many columns or rows.
"""

import textwrap
from collections.abc import Sequence

from dgflow.report.layout import TableCell, TableLayout, TableSection

MAX_VALUE_COLUMNS = 9
MAX_CELL_CHARACTERS = 26
MIN_HEADER_CHARACTERS = 8

# These fit a page of the `article` class.
LINES_PER_PAGE = 42
CAPTION_CHARACTERS_PER_LINE = 65
MIN_LINES_PER_FLOAT = 12

# LaTeX fails if too many floats are waiting for a place, and \clearpage places them all.
MAX_WAITING_FLOATS = 10

_ESCAPES = {
    "&": r"\&",
    "%": r"\%",
    "$": r"\$",
    "#": r"\#",
    "_": r"\_",
    "{": r"\{",
    "}": r"\}",
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # At the start of a row, these would be read as arguments of the \\ before them.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "\n": " ",
    "\r": " ",
    # dgflow's tables use these symbols.
    "–": "--",
    "±": r"$\pm$",
    "₂": r"$_2$",
    "λ": r"$\lambda$",
    "δ": r"$\delta$",
    "√": r"$\surd$",
}


def to_latex(layout: TableLayout, title: str, caption: str, label: str) -> str:
    """Return the table as one float, or as several that share one table number.

    Parameters
    ----------
    layout : TableLayout
        The table's text.
    title, caption : str
        The first float shows both. Any others show the title and the word "continued".
    label : str
        The table can be referred to as `tab:<label>`.

    Returns
    -------
    str
        LaTeX source for `\\input`, in which all of the table's text is escaped.
    """
    if any(cell.is_best for row in layout.rows for cell in row):
        caption += " The best are bold."
    caption_lines = len(title + caption) // CAPTION_CHARACTERS_PER_LINE
    max_lines = max(MIN_LINES_PER_FLOAT, LINES_PER_PAGE - caption_lines)
    parts = []
    for narrow_part in layout.narrowed(MAX_VALUE_COLUMNS):
        parts += _split_rows(narrow_part, max_lines)

    lines = [r"% Needs \usepackage{booktabs,graphicx}"]
    for index, part in enumerate(parts):
        if index > 0 and index % MAX_WAITING_FLOATS == 0:
            lines.append(r"\clearpage")
        lines.append(r"\begin{table}")
        lines.append(r"\centering\small\setlength{\tabcolsep}{3pt}")
        if index == 0:
            lines.append(rf"\caption{{{_escape(title)}. {_escape(caption)}}}\label{{tab:{label}}}")
        else:
            lines.append(r"\addtocounter{table}{-1}")
            lines.append(rf"\caption[]{{{_escape(title)}, continued.}}")
        lines.append(r"\smallskip")
        lines.append(r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%")
        lines.append(_tabular(part) + "}")
        lines.append(r"\end{table}")
    return "\n".join(lines) + "\n"


def _split_rows(layout: TableLayout, max_lines: int) -> list[TableLayout]:
    """Split a long table into parts of at most `max_lines` lines, since a float cannot break."""
    header_lines = max(len(lines) for lines in _wrap_headers(layout))
    lines_for_rows = max_lines - header_lines
    # A section starts with a rule and a heading.
    section_start_lines = 2

    parts: list[list[TableSection]] = [[]]
    lines_used = 0
    for section in layout.sections:
        starts_section = True
        for row in section.rows:
            row_lines = max(len(_wrap(cell.text)) for cell in row)
            lines_needed = row_lines + section_start_lines if starts_section else row_lines
            if lines_used > 0 and lines_used + lines_needed > lines_for_rows:
                parts.append([])
                lines_used = 0
                starts_section = True
            if starts_section:
                parts[-1].append(TableSection(section.heading, []))
                lines_used += section_start_lines
                starts_section = False
            parts[-1][-1].rows.append(row)
            lines_used += row_lines
    return [TableLayout(layout.columns, layout.is_numeric, sections) for sections in parts]


def _tabular(layout: TableLayout) -> str:
    alignments = ["r" if is_numeric else "l" for is_numeric in layout.is_numeric]
    headers = [
        _stack(header_lines, alignment, position="b")
        for header_lines, alignment in zip(_wrap_headers(layout), alignments, strict=True)
    ]
    lines = [rf"\begin{{tabular}}{{{''.join(alignments)}}}", r"\toprule", _row(headers)]
    for section in layout.sections:
        lines.append(r"\midrule")
        if section.heading:
            heading = rf"\textit{{{_escape(section.heading)}}}"
            lines.append(_row([rf"\multicolumn{{{len(alignments)}}}{{l}}{{{heading}}}"]))
        for row in section.rows:
            cells = [
                _cell(cell, alignment) for cell, alignment in zip(row, alignments, strict=True)
            ]
            lines.append(_row(cells))
    lines += [r"\bottomrule", r"\end{tabular}"]
    return "\n".join(lines)


def _row(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def _cell(cell: TableCell, alignment: str) -> str:
    source = _stack(_wrap(cell.text), alignment, position="t")
    return rf"\textbf{{{source}}}" if cell.is_best else source


def _stack(lines: Sequence[str], alignment: str, position: str) -> str:
    """Escape lines of text and put them in one cell, level with its row's top (t) or bottom (b)."""
    source = r"\\".join(_escape(line) for line in lines)
    if len(lines) == 1:
        return source
    return rf"\begin{{tabular}}[{position}]{{@{{}}{alignment}@{{}}}}{source}\end{{tabular}}"


def _wrap_headers(layout: TableLayout) -> list[list[str]]:
    """Break each column's name into lines, so that it is no wider than the column's cells."""
    headers = []
    for index, name in enumerate(layout.columns):
        unbroken_texts = name.split() + [row[index].text for row in layout.rows]
        longest = max((len(text) for text in unbroken_texts), default=0)
        width = min(max(longest, MIN_HEADER_CHARACTERS), MAX_CELL_CHARACTERS)
        headers.append(_wrap(name, width))
    return headers


def _wrap(text: str, width: int = MAX_CELL_CHARACTERS) -> list[str]:
    return textwrap.wrap(text, width) or [""]


def _escape(text: str) -> str:
    return "".join(_ESCAPES.get(character, character) for character in text)
