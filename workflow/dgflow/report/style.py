"""The colours, markers and panel arrangements that all figures share.

Importing this module sets matplotlib's theme.
"""

import math
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import FuncFormatter, NullFormatter

from dgflow.report.fonts import BASE_FONT

BLACK = "#000000"
BLUE = "#0072B2"
VERMILION = "#D55E00"
GREY = "#777777"

# The colours come from Okabe and Ito's palette and Tol's muted one, which both suit colour-blind
# readers. The markers tell methods apart in black and white too.
COLOURS_AND_MARKERS = (
    (BLACK, "o"),
    ("#E69F00", "s"),
    ("#56B4E9", "^"),
    ("#009E73", "v"),
    ("#999933", "P"),
    (BLUE, "X"),
    ("#332288", "s"),
    ("#44AA99", "^"),
    (VERMILION, "D"),
    ("#CC79A7", "p"),
    ("#882255", "v"),
    ("#DDCC77", "P"),
    ("#88CCEE", "X"),
)
# Cycling through 6 colours and 7 markers together gives 42 more pairs before one repeats.
SPARE_COLOURS = ("#AA4499", "#117733", "#CC6677", GREY, "#661100", "#6699CC")
SPARE_MARKERS = ("*", "h", "<", ">", "d", "s", "o")

PANELS_ACROSS = 3
TITLE_CHARACTERS_PER_LINE = 36

# These sizes are in inches. The margins hold titles, axis labels and the legend.
PANEL_WIDTH = 3.3
PANEL_HEIGHT = 2.6
MIN_FIGURE_WIDTH = 5.5
GRID_MARGIN = 0.8
ROW_PADDING = 0.14
ROW_LINE_HEIGHT = 0.13
ROWS_PANEL_MARGIN = 0.6
ROWS_FIGURE_MARGIN = 0.7

DARK_GREY = "0.15"
DEFAULT_COLOURS = (
    "#4C72B0",
    "#DD8452",
    "#55A868",
    "#C44E52",
    "#8172B3",
    "#937860",
    "#DA8BC3",
    "#8C8C8C",
    "#CCB974",
    "#64B5CD",
)

# The sizes and colours follow seaborn's theme for papers. They are written out because importing
# seaborn takes longer than drawing a figure does.
THEME: dict[Any, Any] = {
    "axes.axisbelow": True,
    "axes.edgecolor": DARK_GREY,
    "axes.facecolor": "white",
    "axes.formatter.useoffset": False,
    "axes.grid": True,
    "axes.labelcolor": DARK_GREY,
    "axes.labelsize": 9.6,
    "axes.linewidth": 1,
    "axes.prop_cycle": cycler(color=DEFAULT_COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 9.6,
    "figure.facecolor": "white",
    "font.family": BASE_FONT,
    "font.size": 9.6,
    "grid.color": "#EEEEEE",
    "grid.linewidth": 0.8,
    "legend.fontsize": 8.8,
    "legend.frameon": False,
    "legend.title_fontsize": 9.6,
    "lines.linewidth": 1.2,
    "lines.markersize": 4.8,
    "lines.solid_capstyle": "round",
    "patch.edgecolor": "white",
    "patch.force_edgecolor": True,
    "patch.linewidth": 0.8,
    "pdf.fonttype": 42,  # This embeds TrueType fonts, where the default is Type 3.
    "text.color": DARK_GREY,
    "text.parse_math": False,  # A user's names may contain a $.
}
TICK_THEME = {
    "color": DARK_GREY,
    "labelsize": 8.8,
    "major.size": 4.8,
    "major.width": 1,
    "minor.size": 3.2,
    "minor.width": 0.8,
}

matplotlib.rcParams.update(THEME)
matplotlib.rc("xtick", **TICK_THEME)
matplotlib.rc("ytick", **TICK_THEME)


def colour_and_marker(rank: int, among: Iterable[int] = ()) -> dict[str, Any]:
    """Return the colour and the marker of a method.

    Parameters
    ----------
    rank : int
        The method's place in the order of all methods. The first ranks have a fixed colour and
        marker, which are the same in every figure.
    among : iterable of int
        The ranks of all methods in the figure. Those without a fixed look take the spare ones in
        order, so that no two look alike.

    Returns
    -------
    dict
        The keyword arguments `color` and `marker`, for matplotlib.
    """
    fixed_count = len(COLOURS_AND_MARKERS)
    if rank < fixed_count:
        colour, marker = COLOURS_AND_MARKERS[rank]
    else:
        spares_taken = len({other for other in among if fixed_count <= other < rank})
        colour = SPARE_COLOURS[spares_taken % len(SPARE_COLOURS)]
        marker = SPARE_MARKERS[spares_taken % len(SPARE_MARKERS)]
    return {"color": colour, "marker": marker}


def grid(rows: int, columns: int, height: float = PANEL_HEIGHT) -> tuple[Figure, Any]:
    """Create a figure with a grid of panels.

    Parameters
    ----------
    rows, columns : int
        The shape of the grid.
    height : float
        The height of one panel, in inches.

    Returns
    -------
    figure : Figure
    axes : array of Axes, of shape (rows, columns)
    """
    figure_width = max(MIN_FIGURE_WIDTH, PANEL_WIDTH * columns)
    figure_height = height * rows + GRID_MARGIN
    figure = Figure((figure_width, figure_height), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False)


def panels(count: int, stacked: int = 1, across: int = PANELS_ACROSS) -> tuple[Figure, list[Any]]:
    """Create a figure with stacks of panels, which wrap onto further lines as words do.

    Parameters
    ----------
    count : int
        The number of stacks.
    stacked : int
        The number of panels in each stack, one above another.
    across : int
        The largest number of stacks side by side.

    Returns
    -------
    figure : Figure
    stacks : list of arrays of Axes
        The `count` stacks in reading order, each with its panels from top to bottom.
    """
    line_count = math.ceil(count / across)
    figure, axes = grid(rows=line_count * stacked, columns=math.ceil(count / line_count))
    stacks = [stack for line in np.split(axes, line_count) for stack in line.T]
    for unused_stack in stacks[count:]:
        for panel in unused_stack:
            panel.remove()
    return figure, stacks[:count]


def labelled_row_panels(
    labels: Sequence[Sequence[str]], inches: float = 7
) -> tuple[Figure, list[Axes]]:
    """Create panels, one above another, whose y axes list named rows as a forest plot does.

    Parameters
    ----------
    labels : sequence of sequences of str
        The names of each panel's rows. Row `i` is at `y = i`, and row 0 is at the top.
    inches : float
        The width of the figure.

    Returns
    -------
    figure : Figure
    axes : list of Axes
        The panels from top to bottom. If `labels` is empty, there is one blank panel.
    """
    heights = [_height_of_rows(row_names) for row_names in labels] or [1]
    figure_height = sum(heights) + ROWS_PANEL_MARGIN * len(heights) + ROWS_FIGURE_MARGIN
    figure = Figure((inches, figure_height), layout="constrained")
    panel_grid = figure.subplots(len(heights), squeeze=False, height_ratios=heights)
    stack = panel_grid[:, 0].tolist()
    for axes, row_names in zip(stack, labels, strict=False):
        axes.set_yticks(range(len(row_names)), row_names)
        axes.set_ylim(len(row_names) - 0.5, -0.5)
    return figure, stack


def _height_of_rows(row_names: Sequence[str]) -> float:
    most_lines = max(name.count("\n") + 1 for name in row_names)
    return len(row_names) * (ROW_PADDING + ROW_LINE_HEIGHT * most_lines)


def label(axes: Axes, title: str = "", x: str = "", y: str = "") -> None:
    """Set a panel's title, wrapped to its width, and the labels of its axes."""
    wrapped_title = textwrap.fill(title, TITLE_CHARACTERS_PER_LINE, break_on_hyphens=False)
    axes.set(title=wrapped_title, xlabel=x, ylabel=y)


def log_scale(axes: Axes, which: str = "x") -> None:
    """Make the "x" or "y" axis logarithmic, with plain numbers such as 0.01 at its ticks."""
    if which == "x":
        axes.set_xscale("log")
    else:
        axes.set_yscale("log")
    axis = axes.xaxis if which == "x" else axes.yaxis
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_formatter(NullFormatter())
