"""The figure that draws on every study."""

import math
import textwrap
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.markers import CARETLEFTBASE, CARETRIGHTBASE

from dgflow.report.style import BLUE, GREY, VERMILION, ranked_rows
from dgflow.studies.shared.results import ReportData, StudyResults
from dgflow.studies.shared.verdicts import judged

LOOKS = {"supported": (BLUE, "o"), "contradicted": (VERMILION, "X"), "inconclusive": (GREY, "s")}


def claim_effects(results: ReportData[StudyResults[Any]]) -> Figure:
    claims = judged(results).sort_values("claim", kind="stable")
    repeats, labels = claims.claim.duplicated(), []
    for row, is_repeat in zip(claims.itertuples(), repeats, strict=True):
        statement = "" if is_repeat else textwrap.fill(f"{row.claim}. {row.statement}", 44)
        where = results.title_of(row) if repeats.any() else ""
        labels.append(f"{statement}\n{where}".strip())
    claims["label"] = labels
    by_unit = list(claims.groupby("unit", sort=False))
    figure, stacked = ranked_rows([own.label.tolist() for _, own in by_unit], inches=8.5)
    for (unit, own), axes in zip(by_unit, stacked, strict=True):
        _plot(axes, own)
        axes.set(xlabel=f"Effect ({unit})")
    return figure


def _plot(axes: Axes, claims: pd.DataFrame) -> None:
    for place, row in enumerate(claims.itertuples()):
        colour, marker = LOOKS[row.verdict]
        if not math.isnan(row.effect):
            side = CARETRIGHTBASE if row.holds == "above" else CARETLEFTBASE
            axes.plot(row.threshold, place, "k", ls="", marker=side, label="threshold", zorder=4)
            axes.plot(row.effect, place, marker, color=colour, markersize=6, label=row.verdict)
        if not row.note:
            axes.hlines(place, row.low, row.high, colour, linewidth=2.5)
        said = textwrap.fill(row.note or row.verdict, 40)
        axes.text(1.02, place, said, size=8, va="center", transform=axes.get_yaxis_transform())
