"""Finishes a figure and saves it.

A study only draws its panels. This module then tidies their axes, and adds the legend and typesets
the text, so that all figures get these in the same way.
"""

import math
import re
from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path

from matplotlib import rc_context
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import offset_copy

from dgflow.core.files import atomic
from dgflow.report.figure_text import typeset
from dgflow.report.fonts import NO_FONT_NOTE
from dgflow.report.names import NO_DISPLAY_NAMES, DisplayNames
from dgflow.report.style import GREY

DOTS_PER_INCH = 200
CHARACTERS_PER_INCH = 18
# On a narrower axis of percentages, a trivial difference would look large.
MIN_PERCENT_SPAN = 2

MAX_SHARED_LEGEND_ENTRIES = 16
MAX_TWO_COLUMN_NAME_LENGTH = 20
LEGEND_LINE_INCHES = 0.19
# An entry's marker and the gap after its name are about as wide as this many characters.
LEGEND_MARKER_CHARACTERS = 8
# A figure's initial height leaves room for a legend of this many lines.
RESERVED_LEGEND_LINES = 3

# These are the labels of artists that nobody named. matplotlib's own test, a leading underscore,
# would also drop a user's method called `_mine`.
_DEFAULT_LABEL = re.compile(r"(_child\d+|_container\d+|_no_?legend_|None)?")

LegendEntries = dict[str, Artist]


def is_blank(figure: Figure) -> bool:
    """Return whether no panel of the figure has anything to show."""
    return all(_is_empty(axes) for axes in figure.axes)


def save(
    figure: Figure, paths: Sequence[Path], names: DisplayNames = NO_DISPLAY_NAMES
) -> list[str]:
    """Finish the figure in place, and write it to each path.

    Parameters
    ----------
    figure : Figure
        The figure. Lines, patches and collections with a label get an entry in the legend.
    paths : sequence of Path
        The files to write. Each suffix chooses a format, such as `.pdf` or `.png`.
    names : DisplayNames
        The names to show in the legend in place of the internal ones, their order and their maths.

    Returns
    -------
    list of str
        Notes to keep beside the figure, on anything that could not be drawn.
    """
    for axes in figure.axes:
        if _is_empty(axes):
            _show_placeholder(axes)
        elif axes.get_ylabel().endswith("(%)"):
            _limit_percent_axis(axes)
    _add_legend(figure, names)
    families, missing_characters = typeset(figure, names)

    for path in paths:
        # Leave out the date, so that the same results give the same file.
        metadata = {"CreationDate": None} if path.suffix == ".pdf" else {}
        with atomic(path) as draft, rc_context({"font.family": families}):
            figure.savefig(draft, format=path.suffix[1:], dpi=DOTS_PER_INCH, metadata=metadata)
    return [NO_FONT_NOTE] if missing_characters else []


def _is_empty(axes: Axes) -> bool:
    has_data = math.isfinite(axes.dataLim.y0)
    return not has_data and not axes.texts


def _show_placeholder(axes: Axes) -> None:
    axes.set_axis_off()
    axes.text(0.5, 0.5, "Nothing to show", color=GREY, ha="center", transform=axes.transAxes)


def _limit_percent_axis(axes: Axes) -> None:
    """Keep the y axis between 0 and 100, and at least `MIN_PERCENT_SPAN` points tall."""
    low, high = axes.get_ylim()
    span = min(max(high - low, MIN_PERCENT_SPAN), 100)
    centred_low = (low + high - span) / 2
    new_low = min(max(centred_low, 0), 100 - span)
    axes.set_ylim(new_low, new_low + span)
    # Without this, a marker at exactly 0 or 100 would be cut in half.
    for line in axes.lines:
        line.set_clip_on(False)


def _add_legend(figure: Figure, names: DisplayNames) -> None:
    """Add one legend for the figure, or one for each panel if those would be much shorter."""
    entries_by_panel = {axes: _legend_entries(axes, names) for axes in figure.axes}
    all_entries: LegendEntries = {}
    for axes, entries in entries_by_panel.items():
        all_entries.update(entries)
        # seaborn adds legends without being asked.
        if legend := axes.get_legend():
            legend.remove()
    if not all_entries:
        return

    most_in_one_panel = max(len(entries) for entries in entries_by_panel.values())
    shared_is_long = len(all_entries) > MAX_SHARED_LEGEND_ENTRIES
    panels_are_short = most_in_one_panel <= MAX_SHARED_LEGEND_ENTRIES / 2
    if shared_is_long and panels_are_short:
        _add_panel_legends(figure, entries_by_panel)
    else:
        _add_shared_legend(figure, _in_order(all_entries, names))


def _legend_entries(axes: Axes, names: DisplayNames) -> LegendEntries:
    """Return the panel's labelled artists, keyed by the name to show."""
    entries: LegendEntries = {}
    for artist in (*axes.lines, *axes.patches, *axes.collections):
        label = str(artist.get_label())
        if not _DEFAULT_LABEL.fullmatch(label):
            entries[names.show(label)] = artist
    return _in_order(entries, names)


def _in_order(entries: LegendEntries, names: DisplayNames) -> LegendEntries:
    return {label: entries[label] for label in sorted(entries, key=names.sort_key)}


def _add_shared_legend(figure: Figure, entries: LegendEntries) -> None:
    """Add a legend above the panels, in as few lines as fit the figure's width."""
    line_characters = 0.95 * figure.get_figwidth() * CHARACTERS_PER_INCH
    entry_characters = max(len(name) for name in entries) + LEGEND_MARKER_CHARACTERS
    max_columns = max(1, int(line_characters // entry_characters))
    line_count = math.ceil(len(entries) / max_columns)
    column_count = math.ceil(len(entries) / line_count)
    figure.legend(entries.values(), entries.keys(), loc="outside upper center", ncols=column_count)
    _make_room(figure, legend_lines=max(0, line_count - RESERVED_LEGEND_LINES))


def _add_panel_legends(figure: Figure, entries_by_panel: Mapping[Axes, LegendEntries]) -> None:
    """Add legends below the panels. Stacked panels that show the same names share one."""

    def left_edge(axes: Axes) -> float:
        return axes.get_position().x0

    def column_and_names(axes: Axes) -> tuple[float, list[str]]:
        return left_edge(axes), list(entries_by_panel[axes])

    panels = [axes for axes, entries in entries_by_panel.items() if entries]
    panels.sort(key=left_edge)
    # Each row of panels, known by its bottom edge, needs room for its tallest legend.
    legend_lines_by_row: dict[float, int] = {}
    for _, stacked_panels in groupby(panels, key=column_and_names):
        lowest_panel = list(stacked_panels)[-1]
        row = lowest_panel.get_position().y0
        line_count = _add_legend_below(figure, lowest_panel, entries_by_panel[lowest_panel])
        legend_lines_by_row[row] = max(legend_lines_by_row.get(row, 0), line_count)
    _make_room(figure, legend_lines=sum(legend_lines_by_row.values()))


def _add_legend_below(figure: Figure, axes: Axes, entries: LegendEntries) -> int:
    """Add a legend below the panel's x label, and return how many lines it has."""
    longest_name = max(len(name) for name in entries)
    column_count = 2 if longest_name <= MAX_TWO_COLUMN_NAME_LENGTH else 1
    axes.legend(
        entries.values(),
        entries.keys(),
        ncols=column_count,
        fontsize=7.5,
        columnspacing=1,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=offset_copy(axes.transAxes, figure, y=-30, units="points"),
    )
    return math.ceil(len(entries) / column_count)


def _make_room(figure: Figure, legend_lines: int) -> None:
    """Make the figure taller, so that its legends do not squeeze the panels."""
    figure.set_figheight(figure.get_figheight() + LEGEND_LINE_INCHES * legend_lines)
