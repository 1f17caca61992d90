"""Tables in LaTeX that need only booktabs, and fit a page."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter

from dgflow.report.grid import Grid, Shown

_ESCAPES = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"},
    **{"[": "{[}", "]": "{]}", "*": "{*}", "–": "--", "\n": " ", "\r": " "},
    **{"±": r"$\pm$", "₂": r"$_2$", "λ": r"$\lambda$", "δ": r"$\delta$", "√": r"$\surd$"},
}

# Widths are counted in digits, and each size says how many points a digit takes.
SIZES = {"small": 4.63, "footnotesize": 4.25, "scriptsize": 3.99}
POINTS_ACROSS, GAP_POINTS = 345, 3
# The article class's lines are narrow. A table is cut only beyond the 5.5 inches of most venues.
MOST_POINTS_ACROSS = 397
WIDEST_TEXT = 22
LINES_A_PAGE, CHARACTERS_A_LINE = 42, 65
# LaTeX can hold back only so many floats.
FLOATS_A_FLUSH = 10


def latex_of(grids: Sequence[Grid], title: str, legend: str, label: str) -> str:
    """One float; or if that would overrun the page, several that share one number."""
    fitting = (s for s in SIZES if all(sum(_widths(grid)) <= _room(grid, s) for grid in grids))
    size = next(fitting, "scriptsize")
    gap = 2 * GAP_POINTS / SIZES[size]
    narrow = [
        part
        for grid in grids
        for part in grid.cut(
            [width + gap for width in _widths(grid)], MOST_POINTS_ACROSS / SIZES[size]
        )
    ]
    room = max(12, LINES_A_PAGE - len(title + legend) // CHARACTERS_A_LINE)
    lines = [r"% Needs \usepackage{booktabs}"]
    caption = rf"\caption{{{escaped(title)}. {escaped(legend)}}}\label{{tab:{label}}}"
    continued = rf"\addtocounter{{table}}{{-1}}\caption[]{{{escaped(title)}, continued.}}"
    for index, parts in enumerate(_pages(narrow, room)):
        lines += [r"\clearpage"] if index and index % FLOATS_A_FLUSH == 0 else []
        lines += [r"\begin{table}", rf"\centering\{size}\setlength{{\tabcolsep}}{{{GAP_POINTS}pt}}"]
        lines.append(continued if index else caption)
        lines.append("\n\\par\\medskip\n".join(_tabular(part, SIZES[size]) for part in parts))
        lines.append(r"\end{table}")
    return "\n".join([*lines, ""])


def escaped(text: str) -> str:
    return "".join(_ESCAPES.get(character, character) for character in text)


def _width(shown: Shown) -> float:
    narrow = sum(character in "fijlt.,:;' -" for character in shown.text)
    wide = sum(character.isupper() or character in "mw±+%<>=" for character in shown.text)
    return (1.03 * len(shown.text) - 0.43 * narrow + 0.52 * wide) * (1.15 if shown.is_best else 1)


def _header(grid: Grid, index: int) -> list[str]:
    """In as many lines as keep it from widening its column."""
    longest = max((len(row[index].text) for row in grid.rows), default=0)
    room = min(max(longest, 8), WIDEST_TEXT)
    return textwrap.wrap(grid.columns[index], room, break_long_words=False) or [""]


def _widths(grid: Grid) -> list[float]:
    widths = []
    for index in range(len(grid.columns)):
        column = [row[index] for row in grid.rows]
        words = [word for shown in column for word in shown.text.split()] + _header(grid, index)
        wrapped = min(max(map(_width, column), default=0), WIDEST_TEXT)
        widths.append(max(wrapped, *(_width(Shown(word)) for word in words)))
    return widths


def _room(grid: Grid, size: str) -> float:
    return (POINTS_ACROSS - 2 * GAP_POINTS * len(grid.columns)) / SIZES[size]


def _pages(grids: Sequence[Grid], room: int) -> Iterator[list[Grid]]:
    """The parts that go on each."""
    page: list[Grid] = []
    used = 0.0
    for grid in grids:
        widths, rows = _widths(grid), list[tuple[str, list[Shown]]]()
        top = 2 + max(len(_header(grid, index)) for index in range(len(widths)))
        for heading, row in ((heading, row) for heading, own in grid.sections for row in own):
            lines = max(_lines(shown, width) for shown, width in zip(row, widths, strict=True))
            opens = 1.5 * (not rows or rows[-1][0] != heading) + top * (not rows)
            if used and used + opens + lines > room:
                yield [*page, _with_rows(grid, rows)] if rows else page
                page, rows, used, opens = [], [], 0, 1.5 + top
            rows.append((heading, row))
            used += opens + lines
        page.append(_with_rows(grid, rows))
    yield page


def _lines(shown: Shown, width: float) -> int:
    # Ragged lines are not full.
    return 1 if _width(shown) <= width else math.ceil(1.2 * _width(shown) / width)


def _with_rows(grid: Grid, rows: Sequence[tuple[str, list[Shown]]]) -> Grid:
    sections = [(top, [row for _, row in own]) for top, own in groupby(rows, itemgetter(0))]
    return Grid(grid.columns, grid.numeric, sections)


def _tabular(grid: Grid, digit_points: float) -> str:
    def entry(shown: Shown, width: float) -> str:
        text = rf"\textbf{{{escaped(shown.text)}}}" if shown.is_best else escaped(shown.text)
        box = rf"\parbox[t]{{{width * digit_points:.0f}pt}}{{\raggedright {text}\strut}}"
        return box if _lines(shown, width) > 1 else text

    def header(index: int) -> str:
        text = r"\\".join(map(escaped, parts := _header(grid, index)))
        stacked = rf"\begin{{tabular}}[b]{{@{{}}{sides[index]}@{{}}}}{text}\end{{tabular}}"
        return stacked if len(parts) > 1 else text

    sides, widths = "".join("r" if numeric else "l" for numeric in grid.numeric), _widths(grid)
    lines = [r"\smallskip\makebox[\linewidth]{%", rf"\begin{{tabular}}{{{sides}}}", r"\toprule"]
    lines.append(" & ".join(map(header, range(len(sides)))) + r" \\")
    for heading, rows in grid.sections:
        lines.append(r"\midrule")
        if heading:
            lines.append(rf"\multicolumn{{{len(sides)}}}{{l}}{{\textit{{{escaped(heading)}}}}} \\")
        lines += [" & ".join(map(entry, row, widths)) + r" \\" for row in rows]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}}"])
