"""Writes a table as Markdown, HTML or plain text."""

import html
import re
from collections.abc import Iterable, Sequence

from dgflow.report.layout import TableCell, TableLayout
from dgflow.report.typography import with_minus_signs

_MARKDOWN_SYNTAX = re.compile(
    r"""
    [\\`*\[\]<>|&~$]
    | (?<![^\W_])_  # An underscore means emphasis unless it has a letter or digit before it
    | _(?![^\W_])   # and another after it.
    """,
    re.VERBOSE,
)


def to_markdown(layout: TableLayout, title: str, caption: str) -> str:
    """Return the table as Markdown, after its title and before its caption."""
    paragraphs = [f"**{_escape_markdown(title)}**"]
    paragraphs += [_markdown_table(part) for part in layout.narrowed()]
    paragraphs.append(_escape_markdown(caption))
    return "\n\n".join(paragraphs) + "\n"


def _markdown_table(layout: TableLayout) -> str:
    lines = [
        _markdown_row(_escape_markdown(name) for name in layout.columns),
        _markdown_row("--:" if is_numeric else ":--" for is_numeric in layout.is_numeric),
    ]
    for section in layout.sections:
        if section.heading:
            empty_cells = [""] * (len(layout.columns) - 1)
            lines.append(_markdown_row([f"**{_escape_markdown(section.heading)}**", *empty_cells]))
        for row in section.rows:
            lines.append(_markdown_row(_markdown_cell(cell) for cell in row))
    return "\n".join(lines)


def _markdown_cell(cell: TableCell) -> str:
    text = _escape_markdown(cell.text)
    return f"**{text}**" if cell.is_best else text


def _markdown_row(texts: Iterable[str]) -> str:
    return "| " + " | ".join(texts) + " |"


def _escape_markdown(text: str) -> str:
    one_line = " ".join(with_minus_signs(text).split())
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", one_line)


def to_html(layout: TableLayout) -> str:
    """Return the table as one or more HTML `table` elements, with the best scores in bold."""
    return "\n".join(_html_table(part) for part in layout.narrowed())


def _html_table(layout: TableLayout) -> str:
    header_cells = [TableCell(name) for name in layout.columns]
    header = _html_row("th", header_cells, layout.is_numeric)
    lines = [f"<table><thead>{header}</thead>"]
    for section in layout.sections:
        if section.heading:
            heading = html.escape(with_minus_signs(section.heading))
            lines.append(f'<tbody><tr><th colspan="{len(layout.columns)}">{heading}</th></tr>')
        else:
            lines.append("<tbody>")
        lines += [_html_row("td", row, layout.is_numeric) for row in section.rows]
        lines.append("</tbody>")
    lines.append("</table>")
    return "\n".join(lines)


def _html_row(tag: str, cells: Sequence[TableCell], is_numeric: Sequence[bool]) -> str:
    elements = []
    for cell, is_number in zip(cells, is_numeric, strict=True):
        content = html.escape(with_minus_signs(cell.text))
        if cell.is_best:
            content = f"<b>{content}</b>"
        attributes = ' class="number"' if is_number else ""
        elements.append(f"<{tag}{attributes}>{content}</{tag}>")
    return "<tr>" + "".join(elements) + "</tr>"


def to_plain_text(layout: TableLayout) -> str:
    """Return the table with its columns aligned by spaces. Each section repeats the header."""
    lines = []
    for section in layout.sections:
        if section.heading:
            lines.append(section.heading)
        rows = [layout.columns]
        rows += [[cell.text for cell in row] for row in section.rows]
        widths = [max(len(text) for text in column) for column in zip(*rows, strict=True)]
        for row in rows:
            padded = [text.rjust(width) for text, width in zip(row, widths, strict=True)]
            padded[0] = row[0].ljust(widths[0])
            lines.append("  " + "  ".join(padded))
    return "\n".join(lines)
