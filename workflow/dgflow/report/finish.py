"""What every figure gets before it is saved: sane axes, one legend, its notes and fonts."""

import math
import re
import textwrap
from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.transforms import offset_copy

from dgflow.core.files import atomic
from dgflow.core.names import displayed
from dgflow.report.fonts import NO_FONT, families_for, spelled_out
from dgflow.report.style import GREY

CHARACTERS_PER_INCH = 18
DOTS_PER_INCH = 200
FEWEST_POINTS_SPANNED = 2
INCHES_A_LINE = 0.19
LONG_LEGEND = 16
# matplotlib would leave every name that starts with _ out of the legend.
_UNNAMED = re.compile(r"(_child\d+|_container\d+|_no_?legend_|None)?")


def is_blank(figure: Figure) -> bool:
    return all(map(_is_empty, figure.axes))


def save(
    figure: Figure, notes: Sequence[str], paths: Sequence[Path], display_names: Mapping[str, str]
) -> None:
    for axes in figure.axes:
        if _is_empty(axes):
            axes.set_axis_off()
            axes.text(
                0.5, 0.5, "Nothing to show", color=GREY, ha="center", transform=axes.transAxes
            )
        elif axes.get_ylabel().endswith("(%)"):
            _bound_percentages(axes)
    _add_legend(figure, display_names)
    footer = figure.supxlabel(" ".join(notes), fontsize=7, color="#555555")
    texts: list[Any] = figure.findobj(Text)
    families, missing = families_for([text.get_text() for text in texts])
    said = " ".join([*notes, NO_FONT] if missing else notes)
    footer.set_text(textwrap.fill(said, int(figure.get_figwidth() * CHARACTERS_PER_INCH)))
    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis) if missing):
        # Ticks are labelled again when they are drawn.
        if missing & {*"".join(names := [name.get_text() for name in axis.get_ticklabels()])}:
            axis.set_ticklabels([spelled_out(name, missing) for name in names])
    for text in texts:
        text.set(fontfamily=families, text=spelled_out(text.get_text(), missing))
    for path in paths:
        # No date, so that the same results give the same file.
        metadata = {"CreationDate": None} if path.suffix == ".pdf" else {}
        with atomic(path) as draft, rc_context({"font.family": families}):
            figure.savefig(draft, format=path.suffix[1:], dpi=DOTS_PER_INCH, metadata=metadata)


def _is_empty(axes: Axes) -> bool:
    return not (axes.texts or math.isfinite(axes.dataLim.y0))


def _bound_percentages(axes: Axes) -> None:
    """Within 0 to 100, and not so narrow that a trifle fills it."""
    low, high = axes.get_ylim()
    span = min(max(high - low, FEWEST_POINTS_SPANNED), 100)
    low = min(max((low + high - span) / 2, 0), 100 - span)
    axes.set_ylim(low, low + span)
    for line in axes.lines:
        line.set_clip_on(False)


def _add_legend(figure: Figure, display_names: Mapping[str, str]) -> None:
    """One for the figure; or one below each panel, if that saves searching a long one."""
    by_panel = {axes: _entries(axes, display_names) for axes in figure.axes}
    entries = {name: artist for own in by_panel.values() for name, artist in own.items()}
    for legend in filter(None, map(Axes.get_legend, figure.axes)):
        legend.remove()
    if len(entries) > LONG_LEGEND >= 2 * max(map(len, by_panel.values()), default=0):
        _add_panel_legends(figure, by_panel)
    elif entries:
        room = 0.95 * figure.get_figwidth() * CHARACTERS_PER_INCH
        lines = math.ceil(len(entries) / max(1, int(room // (max(map(len, entries)) + 8))))
        across = math.ceil(len(entries) / lines)
        figure.legend(entries.values(), entries, loc="outside upper center", ncols=across)
        # Figures leave room for a short legend, and a long one must not squeeze the panels.
        figure.set_figheight(figure.get_figheight() + INCHES_A_LINE * max(0, lines - 3))


def _add_panel_legends(figure: Figure, by_panel: Mapping[Axes, Mapping[str, Artist]]) -> None:
    """A panel leaves its legend to the next one down, if that shows the same names."""
    by_column = sorted(filter(by_panel.get, by_panel), key=lambda axes: axes.get_position().x0)
    lines: dict[float, int] = {}
    for _, (*_, axes) in groupby(by_column, lambda each: (each.get_position().x0, *by_panel[each])):
        own, level = by_panel[axes], axes.get_position().y0
        across = 2 if max(map(len, own)) <= 20 else 1
        below_label = offset_copy(axes.transAxes, figure, y=-30, units="points")
        place: Any = {
            "loc": "upper center",
            "bbox_to_anchor": (0.5, 0),
            "bbox_transform": below_label,
        }
        axes.legend(own.values(), own, ncols=across, fontsize=7.5, columnspacing=1, **place)
        lines[level] = max(lines.get(level, 0), math.ceil(len(own) / across))
    figure.set_figheight(figure.get_figheight() + INCHES_A_LINE * sum(lines.values()))


def _entries(axes: Axes, display_names: Mapping[str, str]) -> dict[str, Artist]:
    named = ((str(a.get_label()), a) for a in (*axes.lines, *axes.patches, *axes.collections))
    return {displayed(name, display_names): a for name, a in named if not _UNNAMED.fullmatch(name)}
