"""Keeps figures legible however many methods they show."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from dgflow.experiments.unit import MethodSpec
from dgflow.report.style import look_of
from dgflow.studies.shared.results import ReportData, StudyResults

MOST_IN_A_PANEL = 8


def in_groups(rows: Sequence[MethodSpec]) -> list[Sequence[MethodSpec]]:
    """A group for each panel. If there are several, ERM is in each, to compare with."""
    if len(rows) <= MOST_IN_A_PANEL:
        return [rows]
    erm = [row for row in rows if row.algorithm == "ERM"]
    others = [row for row in rows if row not in erm]
    count = math.ceil(len(others) / (MOST_IN_A_PANEL - 1 - len(erm)))
    cuts = (len(others) * index // count for index in range(count + 1))
    return [[*erm, *others[start:end]] for start, end in pairwise(cuts)]


def look_in(results: ReportData[StudyResults[Any]], row: MethodSpec) -> dict[str, Any]:
    """One that no other method of these results has."""
    return look_of(row.rank, (other.rank for unit in results.units for other in unit.methods))
