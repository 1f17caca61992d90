"""The chart of a forward comparison, which shows each candidate's score against time."""

import math
from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dgflow.report.gallery import shorten_name
from dgflow.report.style import GREY, colour_and_marker, grid, label
from dgflow.studies.compare.leaderboard import Leaderboard
from dgflow.studies.compare.results import CompareResults
from dgflow.studies.shared.results import ReportData

FIGURE_WIDTH = 7
PANEL_HEIGHT = 3.2
MOST_TICKS = 24
LONGEST_DOMAIN_NAME = 20
CHARACTERS_ACROSS = 80
"""The domains' names are slanted if they have more characters than this in all."""


def compare_over_time(results: ReportData[CompareResults]) -> Figure:
    """Plot each candidate's score on each test domain, from the earliest to the latest."""
    leaderboards = list(Leaderboard.of(results))
    # A partial report may have no leaderboard yet, and then gets one empty panel.
    figure, all_axes = grid(rows=len(leaderboards) or 1, columns=1, height=PANEL_HEIGHT)
    figure.set_figwidth(FIGURE_WIDTH)
    # The panels share one legend, so a candidate must look the same in all of them.
    names = [board.name(index) for board in leaderboards for index in board.learners]
    for leaderboard, (axes,) in zip(leaderboards, all_axes, strict=False):
        _plot_scores(axes, leaderboard, sorted(set(names)))
    return figure


def _plot_scores(axes: Axes, leaderboard: Leaderboard, all_names: list[str]) -> None:
    metric = leaderboard.metric
    positions = [leaderboard.held_out.index(domain) for domain in leaderboard.domains]
    for index in leaderboard.ranking:
        scores = metric.display_factor * leaderboard.scores[index]
        means = scores.mean(axis=0)
        name = leaderboard.name(index)
        style: dict[str, Any]
        if index == leaderboard.constant:
            style = {"color": GREY, "marker": ".", "linestyle": "--"}
        else:
            style = colour_and_marker(all_names.index(name), among=range(len(all_names)))
        if index == leaderboard.recommended:
            lowest = scores.min(axis=0)
            highest = scores.max(axis=0)
            axes.fill_between(positions, lowest, highest, color=style["color"], alpha=0.2, lw=0)
            axes.plot(positions, means, label=f"{name} *", linewidth=2.4, zorder=3, **style)
        else:
            axes.plot(positions, means, label=name, linewidth=1, markersize=3.5, **style)

    quantity = metric.title[0].upper() + metric.title[1:]
    if metric.is_fraction:
        quantity += " (%)"
    if not metric.greater_is_better:
        quantity += " (lower is better)"
    label(axes, leaderboard.heading, "Test domain", quantity)
    _label_domains(axes, [leaderboard.display_name(domain) for domain in leaderboard.held_out])


def _label_domains(axes: Axes, domains: Sequence[str]) -> None:
    """Name the domains along the x axis, or only some at even steps if there are many."""
    positions = range(0, len(domains), math.ceil(len(domains) / MOST_TICKS))
    names = [shorten_name(domains[position], LONGEST_DOMAIN_NAME) for position in positions]
    if len(names) * (max(map(len, names)) + 2) > CHARACTERS_ACROSS:
        axes.set_xticks(positions, names, rotation=45, ha="right", rotation_mode="anchor")
    else:
        axes.set_xticks(positions, names)
    axes.set_xlim(-0.5, len(domains) - 0.5)
