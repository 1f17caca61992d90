import textwrap
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dgflow.core.names import natural_order
from dgflow.report.gallery import clipped
from dgflow.report.style import BLACK, BLUE, GREY, VERMILION, grid, label, panels, ranked_rows
from dgflow.studies.compare.leaderboard import Leaderboard
from dgflow.studies.compare.left_out import WAYS, LeftOut, mean_of, recalls_in
from dgflow.studies.compare.results import CompareResults
from dgflow.studies.shared.results import ReportData

MOST_MATRICES = 12
MOST_CLASSES = 20


def compare_differences(results: ReportData[CompareResults]) -> Figure:
    comparisons = list(Leaderboard.of(results))
    labels = [[textwrap.fill(each.name(i), 36) for i in each.ranking] for each in comparisons]
    figure, stacked = ranked_rows(labels)
    for standings, axes in zip(comparisons, stacked, strict=False):
        _plot(axes, standings)
    return figure


def _plot(axes: Axes, standings: Leaderboard) -> None:
    board = standings.board.reset_index(drop=True)
    ends = 100 * board[["difference", "low", "high", "new_domains_low", "new_domains_high"]]
    margin, rows = 100 * standings.margin, board.index
    axes.axvspan(-margin, margin, color="#EEEEEE", zorder=0, label="within the margin")
    axes.axvline(0, color=GREY, linewidth=0.8)
    if ends.low.notna().any():
        axes.hlines(rows, ends.low, ends.high, BLUE, linewidth=5, label="these domains")
    if ends.new_domains_low.notna().any():
        bars = ends.new_domains_low, ends.new_domains_high
        axes.hlines(rows, *bars, BLACK, linewidth=1, label="new domains")
    chosen, plot = board.recommended, partial(axes.scatter, ec="white", lw=0.6, zorder=3)
    plot(ends.difference[~chosen], rows[~chosen], 36, BLACK)
    plot(ends.difference[chosen], rows[chosen], 170, VERMILION, marker="*", label="recommended")
    scores = axes.secondary_yaxis("right")
    scores.set_yticks(rows, [f"{100 * score:.1f}%" for score in board.score])
    scores.tick_params(length=0)
    scores.spines["right"].set_visible(False)
    baseline = standings.shown(standings.baseline)
    axes.set(title=standings.heading, xlabel=f"Points of {standings.metric_name} above {baseline}")


def model_reliability(results: ReportData[CompareResults]) -> Figure:
    comparisons = list(Leaderboard.of(results))
    figure, lines = grid(len(comparisons) or 1, 2, height=3)
    for standings, line in zip(comparisons, lines, strict=False):
        found = LeftOut(standings).calibrations()
        for way, axes in zip(WAYS, line, strict=False):
            title = ", ".join(filter(None, [f"Calibrated on {way}", standings.heading]))
            label(axes, title, "Probability given (%)", "Accuracy (%)")
            if by_domain := list(found[way].values()):
                axes.plot([0, 100], [0, 100], "--", color=BLACK, lw=0.8, label="calibrated")
                for own in by_domain:
                    axes.plot(*100 * own.bins.T[:2], color="#BBBBBB", lw=0.6, label="one domain")
                pooled = 100 * mean_of(by_domain).bins.T[:2]
                axes.plot(*pooled, "o-", color=BLUE, markersize=3.5, label="all domains")
                axes.set(xlim=(0, 100), ylim=(0, 100))
    return figure


def model_confusion(results: ReportData[CompareResults]) -> Figure:
    matrices = [each for standings in Leaderboard.of(results) for each in _matrices(standings)]
    names = [[clipped(name, 20) for name in matrix.index] for _, matrix in matrices] or [[""]]
    side = max(0.7 + 0.065 * max(map(len, own)) + 0.2 * max(len(own), 7) for own in names)
    figure, columns = panels(len(names), across=3 if side < 4 else 2)
    rows, across = columns[0][0].get_gridspec().get_geometry()
    figure.set_size_inches(max(5.5, side * across), side * rows + 0.4)
    for (title, matrix), classes, (axes,) in zip(matrices, names, columns, strict=False):
        axes.imshow(100 * matrix, cmap="Blues", vmin=0, vmax=100)
        turn = 90 if max(map(len, classes)) > 2 else 0
        axes.set_xticks(range(len(classes)), classes, size=7, rotation=turn)
        axes.set_yticks(range(len(classes)), classes, size=7)
        axes.grid(visible=False)
        for (row, column), share in np.ndenumerate(100 * matrix.to_numpy()):
            if share >= 0.5:
                look = {"color": "white" if share > 55 else BLACK, "size": 6}
                axes.text(column, row, f"{share:.0f}", look, ha="center", va="center")
        label(axes, title, "Class given", "True class")
    return figure


def _matrices(standings: Leaderboard) -> Iterator[tuple[str, pd.DataFrame]]:
    confusions = LeftOut(standings).confusions()
    recalls = recalls_in(confusions)
    domains = recalls.groupby("held_out").mean().nsmallest(MOST_MATRICES).index
    weakest = recalls.groupby("label").mean().sort_values(kind="stable").index
    # A class that no test domain has can still be given.
    every = dict.fromkeys([*weakest, *filter(None, confusions.predicted)])
    classes = sorted(list(every)[:MOST_CLASSES], key=natural_order)
    for domain in (name for name in standings.units[0].held_out if name in domains):
        own = confusions[confusions.held_out == domain]
        matrix = own.pivot(index="label", columns="predicted", values="share").fillna(0)
        title = ", ".join(filter(None, [standings.shown(domain), standings.heading]))
        yield title, matrix.reindex(index=classes, columns=classes)
