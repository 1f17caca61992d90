"""Writes a table as LaTeX floats, which need the packages booktabs and graphicx.

LaTeX measures each table, and scales it down if it is wider than the line. To keep the print
readable, this module first wraps long text and splits tables with many columns or rows. A
table that is too wide for one column of a two-column page is a `table*`, which spans both.
"""

import textwrap
from collections.abc import Sequence

from dgflow.report.latex_text import latex_caption, latex_lines, latex_text
from dgflow.report.layout import TableCell, TableLayout, TableSection
from dgflow.report.names import DisplayNames

MAX_VALUE_COLUMNS = 9
# More columns fit if every value is as short as 100.0.
MAX_SHORT_VALUE_COLUMNS = 14
SHORT_VALUE_CHARACTERS = 5
MAX_CELL_CHARACTERS = 36
MIN_HEADER_CHARACTERS = 8
COLUMN_GAP_CHARACTERS = 2

# These fit a page of the `article` class. A wider table would shrink by more than a tenth in one
# column of two.
LINES_PER_PAGE = 42
MAX_ONE_COLUMN_CHARACTERS = 56
CAPTION_CHARACTERS_PER_LINE = {"table": 40, "table*": 65}
MIN_LINES_PER_FLOAT = 12

# LaTeX fails if too many floats are waiting for a place, and \clearpage places them all.
MAX_WAITING_FLOATS = 10


def to_latex(layout: TableLayout, title: str, caption: str, label: str, names: DisplayNames) -> str:
    """Return the table as one float, or as several that share one table number.

    Parameters
    ----------
    layout : TableLayout
        The table's text.
    title, caption : str
        The first float shows both. Any others show the title and the word "continued".
    label : str
        The table can be referred to as `tab:<label>`.
    names : DisplayNames
        The display names whose maths is typeset.

    Returns
    -------
    str
        LaTeX source for `\\input`, in which all other text is escaped.
    """
    narrow_parts = layout.narrowed(_max_value_columns(layout))
    is_wide = any(_width(part) > MAX_ONE_COLUMN_CHARACTERS for part in narrow_parts)
    environment = "table*" if is_wide else "table"
    caption_lines = len(title + caption) // CAPTION_CHARACTERS_PER_LINE[environment]
    max_lines = max(MIN_LINES_PER_FLOAT, LINES_PER_PAGE - caption_lines)
    parts = []
    for narrow_part in narrow_parts:
        parts += _split_rows(narrow_part, max_lines)

    lines = [r"% Needs \usepackage{booktabs,graphicx}"]
    for index, part in enumerate(parts):
        if index > 0 and index % MAX_WAITING_FLOATS == 0:
            lines.append(r"\clearpage")
        lines.append(rf"\begin{{{environment}}}")
        lines.append(r"\centering\small\setlength{\tabcolsep}{4pt}")
        if index == 0:
            lines.append(latex_caption(title, caption, f"tab:{label}", names))
        else:
            lines.append(r"\addtocounter{table}{-1}")
            lines.append(rf"\caption[]{{{latex_text(title, names)}, continued.}}")
        lines.append(r"\smallskip")
        lines.append(r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%")
        lines.append(_tabular(part, names) + "}")
        lines.append(rf"\end{{{environment}}}")
    return "\n".join(lines) + "\n"


def _max_value_columns(layout: TableLayout) -> int:
    values = [cell.text for row in layout.rows for cell in row[layout.label_count :]]
    texts = [*values, *layout.columns[layout.label_count :]]
    is_short = all(len(text) <= SHORT_VALUE_CHARACTERS for text in texts)
    return MAX_SHORT_VALUE_COLUMNS if is_short else MAX_VALUE_COLUMNS


def _width(layout: TableLayout) -> int:
    """Return about how many characters wide the table is, once its text is wrapped."""
    width = 0
    for index, header_lines in enumerate(_wrap_headers(layout)):
        cell_lines = [line for row in layout.rows for line in _wrap(row[index].text)]
        width += max(len(line) for line in header_lines + cell_lines) + COLUMN_GAP_CHARACTERS
    return max([width, *(len(section.heading) for section in layout.sections)])


def _split_rows(layout: TableLayout, max_lines: int) -> list[TableLayout]:
    """Split a long table into parts of at most `max_lines` lines, since a float cannot break."""
    header_lines = max(len(lines) for lines in _wrap_headers(layout))
    lines_for_rows = max_lines - header_lines
    # A section starts with a rule and a heading.
    section_start_lines = 2

    parts: list[list[TableSection]] = [[]]
    lines_used = 0
    for section in layout.sections:
        lines_by_row = [max(len(_wrap(cell.text)) for cell in row) for row in section.rows]
        # A section that fits in one part is kept together.
        section_lines = section_start_lines + sum(lines_by_row)
        if section_lines <= lines_for_rows < lines_used + section_lines:
            parts.append([])
            lines_used = 0
        starts_section = True
        for row, row_lines in zip(section.rows, lines_by_row, strict=True):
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


def _tabular(layout: TableLayout, names: DisplayNames) -> str:
    alignments = ["r" if is_numeric else "l" for is_numeric in layout.is_numeric]
    headers = [
        _stack(header_lines, alignment, "b", names)
        for header_lines, alignment in zip(_wrap_headers(layout), alignments, strict=True)
    ]
    lines = [rf"\begin{{tabular}}{{{''.join(alignments)}}}", r"\toprule", _row(headers)]
    for section in layout.sections:
        lines.append(r"\midrule")
        if section.heading:
            heading = rf"\textit{{{latex_text(section.heading, names)}}}"
            lines.append(_row([rf"\multicolumn{{{len(alignments)}}}{{l}}{{{heading}}}"]))
        for row in section.rows:
            cells = [
                _cell(cell, alignment, names)
                for cell, alignment in zip(row, alignments, strict=True)
            ]
            lines.append(_row(cells))
    lines += [r"\bottomrule", r"\end{tabular}"]
    return "\n".join(lines)


def _row(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def _cell(cell: TableCell, alignment: str, names: DisplayNames) -> str:
    source = _stack(_wrap(cell.text), alignment, "t", names)
    return rf"\textbf{{{source}}}" if cell.is_best else source


def _stack(lines: Sequence[str], alignment: str, position: str, names: DisplayNames) -> str:
    """Escape lines of text and put them in one cell, level with its row's top (t) or bottom (b)."""
    source_lines = latex_lines("\n".join(lines), names)
    source = r"\\".join(source_lines)
    if len(source_lines) == 1:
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
