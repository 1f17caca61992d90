"""The figure of the claims, which every study that tests a claim contributes to."""

import math
import textwrap
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.markers import CARETLEFTBASE, CARETRIGHTBASE

from dgflow.report.style import BLUE, GREY, VERMILION, labelled_row_panels
from dgflow.studies.shared.results import AnyReportData
from dgflow.studies.shared.verdicts import DEMONSTRATION, judge_claims

VERDICT_LOOKS: dict[str, dict[str, Any]] = {
    "supported": {"color": BLUE, "marker": "o"},
    "contradicted": {"color": VERMILION, "marker": "X"},
    "inconclusive": {"color": GREY, "marker": "s"},
    DEMONSTRATION: {"color": GREY, "marker": "o", "markerfacecolor": "white"},
}


def claim_effects(results: AnyReportData) -> Figure:
    """Plot each claim's effect and interval, with one panel for each unit of measurement."""
    claims = judge_claims(results).sort_values("claim", kind="stable")
    claims["label"] = _row_labels(claims, results)
    panels = list(claims.groupby("unit", sort=False))
    labels = [panel_claims.label.tolist() for _, panel_claims in panels]
    figure, all_axes = labelled_row_panels(labels, inches=8.5)
    for (effect_unit, panel_claims), axes in zip(panels, all_axes, strict=True):
        _plot_effects(axes, panel_claims)
        axes.set(xlabel=f"Effect ({effect_unit})")
    return figure


def _row_labels(claims: pd.DataFrame, results: AnyReportData) -> list[str]:
    """Label each claim's first row with its statement, and name the datasets if it has several."""
    repeats = claims.claim.duplicated()
    labels = []
    for row, is_repeat in zip(claims.itertuples(), repeats, strict=True):
        lines = []
        if not is_repeat:
            lines.append(textwrap.fill(f"{row.claim}. {row.statement}", width=44))
        if repeats.any():
            lines.append(results.title_of(row))
        labels.append("\n".join(lines))
    return labels


def _plot_effects(axes: Axes, claims: pd.DataFrame) -> None:
    """Draw a row for each claim, with its threshold, effect, interval and verdict."""
    for y, row in enumerate(claims.itertuples()):
        look = VERDICT_LOOKS[row.verdict]
        if not math.isnan(row.effect):
            arrowhead = CARETRIGHTBASE if row.holds == "above" else CARETLEFTBASE
            axes.plot(
                row.threshold, y, color="0.1", ls="", marker=arrowhead, label="threshold", zorder=4
            )
            axes.plot(row.effect, y, ls="", markersize=6, label=row.verdict, **look)
        if not row.note:
            axes.hlines(y, row.low, row.high, look["color"], linewidth=2.5)
        # The text goes just to the right of the panel.
        text = textwrap.fill(row.note or row.verdict, width=40)
        axes.text(1.02, y, text, size=8, va="center", transform=axes.get_yaxis_transform())
