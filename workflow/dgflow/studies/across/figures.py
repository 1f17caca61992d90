"""The forest plot of the verdicts across datasets."""

import math
import textwrap
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dgflow.evaluation.intervals import Interval
from dgflow.report.style import BLUE, colour_and_marker, grid, label
from dgflow.studies.shared.pooled_verdicts import PooledClaim, pool_claims
from dgflow.studies.shared.results import AnyReportData

PANELS_ACROSS = 2
ROW_INCHES = 0.22
TITLE_AND_AXIS_INCHES = 1.2
AXIS_LABEL_CHARACTERS = 40

ROW_SHARE = 0.8
"""The comparisons on one dataset are spread over this share of its row's height."""
AXIS_PADDING = 0.25
"""The axis reaches beyond the outermost points by this share of their range."""


def forest_plot(results: AnyReportData) -> Figure:
    """Draw a panel for each claim, with a row for each dataset and one for the typical effect."""
    claims = pool_claims(results)
    datasets = list(dict.fromkeys(results.options.pooled_as.values()))
    datasets.sort(key=lambda name: results.display.sort_key(results.display.show(name)))
    row_names = [results.display.show(name) for name in datasets]
    row_names.append("Typical effect")

    n_panels = max(len(claims), 1)
    n_columns = min(n_panels, PANELS_ACROSS)
    n_rows = math.ceil(n_panels / n_columns)
    figure, all_axes = grid(n_rows, n_columns, ROW_INCHES * len(row_names) + TITLE_AND_AXIS_INCHES)
    for claim, axes in zip(claims, all_axes.flat, strict=False):
        _draw_claim(axes, claim, datasets)
        is_leftmost = axes in all_axes[:, 0]
        axes.set_yticks(range(len(row_names)), row_names)
        axes.tick_params(axis="y", labelleft=is_leftmost)
        axes.set_ylim(len(row_names) - 0.5, -0.5)
    for unused_axes in all_axes.flat[n_panels:]:
        unused_axes.remove()
    return figure


def _draw_claim(axes: Axes, pooled_claim: PooledClaim, datasets: Sequence[str]) -> None:
    comparisons = pooled_claim.comparisons
    pooled_row = len(datasets)
    for index, comparison in enumerate(comparisons):
        offset = ROW_SHARE * ((index + 0.5) / len(comparisons) - 0.5)
        # Rank 0 is black, which suits a claim with only one comparison.
        look = colour_and_marker(index + 1 if comparison.name else 0, range(len(comparisons) + 1))
        for dataset, interval in comparison.by_dataset.items():
            y = datasets.index(dataset) + offset
            axes.hlines(y, interval.low, interval.high, look["color"], linewidth=0.8, alpha=0.6)
            axes.plot(interval.effect, y, ls="", markersize=3.5, label=comparison.name, **look)
        half_height = ROW_SHARE / len(comparisons) / 2
        _draw_diamond(axes, comparison.pooled, pooled_row + offset, half_height, look["color"])

    axes.axhline(pooled_row - 0.5, color="0.6", linewidth=0.6)
    _shade_where_the_claim_holds(axes, pooled_claim)
    claim = pooled_claim.evidence.claim
    label(
        axes,
        title=f"{claim.number}. {claim.statement} {pooled_claim.verdict.capitalize()}.",
        x=textwrap.fill(claim.measure[0].upper() + claim.measure[1:], AXIS_LABEL_CHARACTERS),
    )


def _draw_diamond(
    axes: Axes, interval: Interval, y: float, half_height: float, colour: str
) -> None:
    """Draw an effect as a diamond that is as wide as its interval, or as a point without one."""
    if math.isnan(interval.low):
        axes.plot(interval.effect, y, "D", color=colour)
        return
    corners_x = [interval.low, interval.effect, interval.high, interval.effect]
    corners_y = [y, y - half_height, y, y + half_height]
    axes.fill(corners_x, corners_y, facecolor=colour, edgecolor=colour, zorder=3)


def _shade_where_the_claim_holds(axes: Axes, pooled_claim: PooledClaim) -> None:
    """Fit the axis to the points, so that one long bar hides nothing, and shade one side of it."""
    threshold = pooled_claim.evidence.threshold
    positions = [0, threshold]
    for comparison in pooled_claim.comparisons:
        positions += [interval.effect for interval in comparison.by_dataset.values()]
    padding = AXIS_PADDING * (max(positions) - min(positions)) or 1
    left = min(positions) - padding
    right = max(positions) + padding
    axes.set_xlim(left, right)
    edge = right if pooled_claim.evidence.holds == "above" else left
    axes.axvspan(threshold, edge, color=BLUE, alpha=0.08, linewidth=0)
    axes.axvline(threshold, color="0.3", linewidth=0.8, linestyle="--")
