"""Draws the map of the domains' features, on which the weakest test domain stands out."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dgflow.core.names import join_labels
from dgflow.evaluation.temperature import Floats
from dgflow.report.gallery import shorten_name
from dgflow.report.style import BLACK, BLUE, GREY, VERMILION, grid, label
from dgflow.studies.compare.domain_standing import DomainStanding
from dgflow.studies.compare.leaderboard import Leaderboard
from dgflow.studies.compare.results import CompareResults
from dgflow.studies.shared.results import ReportData

# No colour here is mistaken for the weakest domain's by a colour-blind reader.
COLOURS_AND_MARKERS = (
    (BLUE, "o"),
    ("#44AA99", "s"),
    ("#332288", "^"),
    ("#88CCEE", "v"),
    (GREY, "P"),
    (BLACK, "X"),
)
PALE_GREY = "#BBBBBB"
MOST_GREY_POINTS = 3000
LONGEST_NAME = 28
TAIL = 0.01
"""The axes need not reach this share of the points at either end, which are drawn at the edge."""

WIDTH = 6.5
PANEL_HEIGHT = 4.2


def domain_map(results: ReportData[CompareResults]) -> Figure:
    """Plot a sample of every domain on the first two principal components of the features."""
    standings = [DomainStanding(leaderboard, results) for leaderboard in Leaderboard.of(results)]
    standings = [standing for standing in standings if standing.profiles]
    # A partial report may have no profiles yet, and then gets one empty panel.
    figure, all_axes = grid(rows=len(standings) or 1, columns=1, height=PANEL_HEIGHT)
    figure.set_figwidth(WIDTH)
    for standing, (axes,) in zip(standings, all_axes, strict=False):
        _plot_map(axes, standing, shares_legend=len(standings) > 1)
    return figure


def _plot_map(axes: Axes, standing: DomainStanding, shares_legend: bool) -> None:
    profiles = standing.profiles
    assert profiles is not None
    display_name = standing.leaderboard.display_name
    arrays = profiles.arrays("points", "domain")
    points = {
        name: arrays["points"][arrays["domain"] == code]
        for code, name in enumerate(profiles.domains)
    }
    low, high = _limits(list(points.values()))
    points = {name: domain_points.clip(low, high) for name, domain_points in points.items()}

    focus = standing.domains[standing.focus]
    focus_name = shorten_name(display_name(focus), LONGEST_NAME)
    legend_name = focus_name + _role_of_focus(standing)
    _plot_domain(axes, points.pop(focus), legend_name, VERMILION, marker="D", zorder=3)
    if len(profiles.domains) <= len(COLOURS_AND_MARKERS):
        # A domain has the same look in every panel, since they share a legend.
        looks = dict(zip(sorted(profiles.domains), COLOURS_AND_MARKERS, strict=False))
        for name in points:
            colour, marker = looks[name]
            legend_name = shorten_name(display_name(name), LONGEST_NAME)
            _plot_domain(axes, points[name], legend_name, colour, marker, zorder=2)
    else:
        _plot_in_grey(axes, list(points.values()))

    backbone = "" if profiles.backbone == "raw" else display_name(profiles.backbone)
    in_orange = f"{focus_name} in orange" if shares_legend else ""
    first_share, second_share = profiles.variance_shares
    label(
        axes,
        title=join_labels(standing.leaderboard.heading, backbone, in_orange),
        x=f"First component ({first_share:.0%} of the variance)",
        y=f"Second component ({second_share:.0%})",
    )
    axes.set(xticks=[], yticks=[])


def _role_of_focus(standing: DomainStanding) -> str:
    if len(standing.domains) == 1:
        return " (tested)"
    return " (weak)" if standing.is_clearly_weaker[standing.focus] else " (worst score)"


def _limits(points_by_domain: list[Floats]) -> tuple[Floats, Floats]:
    """Return the corners of a box around nearly all points, and the middle half of each domain."""
    all_points = np.vstack(points_by_domain)
    corners = [
        np.quantile(all_points, [TAIL], axis=0, method="higher"),
        np.quantile(all_points, [1 - TAIL], axis=0, method="lower"),
    ]
    for points in points_by_domain:
        corners.append(np.quantile(points, [0.25, 0.75], axis=0, method="nearest"))
    low = np.vstack(corners).min(axis=0)
    high = np.vstack(corners).max(axis=0)
    margin = 0.1 * (high - low)
    return low - margin, high + margin


def _plot_domain(
    axes: Axes, points: Floats, name: str, colour: str, marker: str, zorder: int
) -> None:
    """Draw a domain's points, and above all points its median, which the legend shows."""
    opacity = float(np.clip(60 / len(points), 0.45, 0.85))
    x, y = points.T
    axes.scatter(x, y, s=9, c=colour, marker=marker, alpha=opacity, lw=0, zorder=zorder)
    x, y = np.median(points, axis=0)
    axes.scatter(x, y, s=110, c=colour, marker=marker, ec=BLACK, zorder=zorder + 2, label=name)


def _plot_in_grey(axes: Axes, points_by_domain: list[Floats]) -> None:
    """Draw many domains alike, with a small marker for each one's median."""
    n_domains = len(points_by_domain)
    n_points = max(1, MOST_GREY_POINTS // n_domains)
    x, y = np.vstack([points[:n_points] for points in points_by_domain]).T
    axes.scatter(x, y, s=7, c=PALE_GREY, alpha=0.6, lw=0, zorder=2)
    x, y = np.array([np.median(points, axis=0) for points in points_by_domain]).T
    size = float(np.clip(2000 / n_domains, 8, 40))
    name = f"medians of the other {n_domains:,} domains"
    axes.scatter(x, y, s=size, c=BLUE, ec="white", lw=0.5, zorder=2.5, label=name)
