"""The look that all figures share."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from dgflow.report.fonts import BASE_FONT

# Okabe and Ito's palette and Tol's muted one, both made for colour-blind readers. Markers repeat
# the distinction. The spare ones give 42 more pairs.
BLACK, BLUE, VERMILION, GREY = "#000000", "#0072B2", "#D55E00", "#777777"
COLOURS = (
    BLACK, "#E69F00", "#56B4E9", "#009E73", "#999933", BLUE, "#332288", "#44AA99", VERMILION,
    "#CC79A7", "#882255", "#DDCC77", "#88CCEE",
)  # fmt: skip
MARKERS = "os^vPXs^DpvPX"
SPARE_COLOURS = ("#AA4499", "#117733", "#CC6677", GREY, "#661100", "#6699CC")
SPARE_MARKERS = ("*", "h", "<", ">", "d", "s", "o")
PANEL_INCHES = (3.3, 2.6)
PANELS_ACROSS = 3

sns.set_theme("paper", "ticks", rc={
    "axes.spines.top": False, "axes.spines.right": False, "axes.grid": True,
    "grid.color": "#EEEEEE", "legend.frameon": False, "pdf.fonttype": 42,
    "font.family": BASE_FONT, "axes.formatter.useoffset": False,
    "text.parse_math": False,  # Users' names may hold a $.
})  # fmt: skip


def look_of(rank: int, among: Iterable[int] = ()) -> dict[str, Any]:
    """The first ranks have their own. The rest of those `among` share out the spare ones."""
    if rank < len(COLOURS):
        return {"color": COLOURS[rank], "marker": MARKERS[rank]}
    spare = len({other for other in among if len(COLOURS) <= other < rank})
    colour = SPARE_COLOURS[spare % len(SPARE_COLOURS)]
    return {"color": colour, "marker": SPARE_MARKERS[spare % len(SPARE_MARKERS)]}


def grid(rows: int, columns: int, height: float = PANEL_INCHES[1]) -> tuple[Figure, Any]:
    size = (max(5.5, PANEL_INCHES[0] * columns), height * rows + 0.8)
    figure = Figure(size, layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False)


def panels(count: int, stacked: int = 1, across: int = PANELS_ACROSS) -> tuple[Figure, list[Any]]:
    """`count` columns of `stacked` panels each, wrapped onto further lines."""
    lines = math.ceil(count / across)
    figure, axes = grid(lines * stacked, math.ceil(count / lines))
    columns = [column for line in np.split(axes, lines) for column in line.T]
    for spare in columns[count:]:
        for panel in spare:
            panel.remove()
    return figure, columns[:count]


def ranked_rows(labels: Sequence[Sequence[str]], inches: float = 7) -> tuple[Figure, list[Axes]]:
    """Panels one above another, each with a named row for each of its labels, from the top."""
    heights = [
        len(own) * (0.14 + 0.13 * max(1 + n.count("\n") for n in own)) for own in labels
    ] or [1]
    figure = Figure((inches, sum(heights) + 0.6 * len(heights) + 0.7), layout="constrained")
    stacked = figure.subplots(len(heights), squeeze=False, height_ratios=heights)[:, 0].tolist()
    for axes, own in zip(stacked, labels, strict=False):
        axes.set_yticks(range(len(own)), own)
        axes.set_ylim(len(own) - 0.5, -0.5)
    return figure, stacked


def label(axes: Axes, title: str = "", x: str = "", y: str = "") -> None:
    axes.set(title=textwrap.fill(title, 36), xlabel=x, ylabel=y)


def log_scale(axes: Axes, which: str = "x") -> None:
    axes.set(**{f"{which}scale": "log"})
    axis = axes.xaxis if which == "x" else axes.yaxis
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_formatter(NullFormatter())
