"""Keeps a figure legible when it shows many methods."""

import math
from collections.abc import Sequence
from typing import Any

from dgflow.experiments.unit import MethodSpec
from dgflow.report.style import colour_and_marker
from dgflow.studies.shared.results import AnyReportData

MAX_METHODS_PER_PANEL = 8


def split_into_panels(methods: Sequence[MethodSpec]) -> list[Sequence[MethodSpec]]:
    """Divide methods into groups of similar size, one for each panel of a figure.

    ERM is the baseline, so it is repeated in every group.
    """
    if len(methods) <= MAX_METHODS_PER_PANEL:
        return [methods]
    baselines = [method for method in methods if method.algorithm == "ERM"]
    others = [method for method in methods if method.algorithm != "ERM"]
    others_per_panel = MAX_METHODS_PER_PANEL - 1 - len(baselines)
    n_panels = math.ceil(len(others) / others_per_panel)
    groups: list[Sequence[MethodSpec]] = []
    for panel in range(n_panels):
        start = len(others) * panel // n_panels
        stop = len(others) * (panel + 1) // n_panels
        groups.append(baselines + others[start:stop])
    return groups


def method_style(results: AnyReportData, method: MethodSpec) -> dict[str, Any]:
    """Return a `color` and a `marker` for a method that no other algorithm in the results has."""
    ranks = [other.rank for unit in results.units for other in unit.methods]
    return colour_and_marker(method.rank, ranks)
