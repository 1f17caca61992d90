import textwrap
from functools import partial

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dgflow.report.style import BLACK, BLUE, GREY, VERMILION, ranked_rows
from dgflow.studies.compare.results import CompareFindings
from dgflow.studies.compare.standings import Standings
from dgflow.studies.shared.findings import Results
from dgflow.studies.shared.jobs import Exhibit


@Exhibit(
    "figure",
    per_dataset=True,
    in_report="first",
    title="Differences from the baseline",
    caption="Each candidate less the baseline on the same backbone, with 95% intervals. Thick bars "
    "cover other seeds on these domains, and thin ones new domains too. Scores are on the right.",
)
def compare_differences(results: Results[CompareFindings]) -> Figure:
    comparisons = list(Standings.of(results))
    labels = [[textwrap.fill(each.name(i), 36) for i in each.ranking] for each in comparisons]
    figure, stacked = ranked_rows(labels)
    for standings, axes in zip(comparisons, stacked, strict=False):
        _plot(axes, standings)
    return figure


def _plot(axes: Axes, standings: Standings) -> None:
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
