"""Judges every claim on every dataset and backbone. A study's `claims.py` gives the evidence."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, Literal

import numpy as np
import pandas as pd

from dgflow.evaluation.comparison import seeds_needed
from dgflow.evaluation.intervals import Interval, Over, extreme_interval, seed_deviation, verdict
from dgflow.studies.shared.results import ReportData, StudyResults
from dgflow.theory.risk_variance import Floats

KEYS = ["seed", "held_out"]
COLUMNS = [
    "claim", "dataset", "backbone", "effect", "low", "high", "verdict", "new_domains_low",
    "new_domains_high", "new_domains_verdict", "threshold", "statement", "measure", "note",
    "experiment", "reduced", "unit", "holds", "seeds_needed",
]  # fmt: skip
FEWEST_USEFUL_SEEDS = 3


@dataclass(frozen=True)
class Claim:
    number: int
    statement: str
    measure: str
    unit: str = "points of accuracy"


@dataclass(frozen=True)
class Evidence:
    claim: Claim
    comparisons: list[Floats]
    """Differences as (seeds, domains) grids; the claim is about their `extreme` mean."""
    holds: Literal["above", "below"]
    threshold: float = 0
    extreme: Literal["max", "min"] = "min"
    noise_floor: float = 0.1
    largest: float = 100
    """No effect can be larger in size, so no interval need reach further."""
    scale: float = 20
    """An interval that is wider than this and decides nothing tells a reader nothing."""
    if_none: str = ""
    """Why there would be no comparison."""


def grid_of(differences: pd.Series, unit: StudyResults[Any]) -> Floats:
    """From a series indexed by `KEYS`. Keeps the seeds that have every held-out domain."""
    if differences.empty:
        return np.empty((0, len(unit.held_out)))
    return differences.unstack("held_out").reindex(columns=unit.held_out).dropna().to_numpy(float)


def scope(results: ReportData[StudyResults[Any]]) -> str:
    level, margin = 100 * (1 - results.options.alpha), results.options.margin
    return (
        f"Intervals hold at {level:g}% for all claims on a dataset and backbone together. They "
        "cover other seeds on these same domains and examples. The verdict on new domains also "
        "counts how held-out domains differ, and with few of them is seldom decisive. Claims 3 and "
        f"5 allow a margin of {margin:g} in points of accuracy. Inconclusive does not mean equal."
    )


def judged(results: ReportData[StudyResults[Any]]) -> pd.DataFrame:
    """`verdict` covers new seeds on these domains; `new_domains_verdict` covers new domains."""
    options, rows = results.options, []
    found = [(unit, each) for unit in results.units for each in _evidence(unit, options.margin)]
    tested = Counter((unit.dataset, unit.backbone) for unit, each in found if each.comparisons)
    for unit, evidence in found:
        alpha = options.alpha / max(1, tested[unit.dataset, unit.backbone])
        seeds, domains = _interval(evidence, "seeds", alpha), _interval(evidence, "domains", alpha)
        needed = _seeds_needed(evidence, seeds, alpha, options.margin)
        row = {
            "claim": evidence.claim.number,
            "verdict": verdict(seeds, evidence.holds, evidence.threshold),
            "new_domains_low": domains.low,
            "new_domains_high": domains.high,
            "new_domains_verdict": verdict(domains, evidence.holds, evidence.threshold),
            "threshold": evidence.threshold,
            "note": _why_no_interval(evidence, seeds, needed),
            "holds": evidence.holds,
            "seeds_needed": needed,
            "reduced": bool(unit.reductions),
        }
        rows.append(vars(unit.names) | vars(evidence.claim) | seeds._asdict() | row)
    frame = pd.DataFrame(rows, columns=COLUMNS).astype({"seeds_needed": "Int64"})
    return frame.sort_values(["dataset", "backbone", "claim"], kind="stable")


def _evidence(unit: StudyResults[Any], margin: float) -> Iterable[Evidence]:
    if not unit.report_code.evidence:
        return ()
    return resolve_name(unit.report_code.evidence)(unit, margin)


def _interval(evidence: Evidence, over: Over, alpha: float) -> Interval:
    ends = extreme_interval(
        evidence.comparisons, evidence.extreme, over, alpha, evidence.noise_floor
    )
    return Interval(*np.clip(ends, -evidence.largest, evidence.largest).tolist())


def _seeds_needed(evidence: Evidence, interval: Interval, alpha: float, margin: float) -> float:
    """To decide an open claim if its effect stays as it is, or else to find one of `margin`."""
    is_open = verdict(interval, evidence.holds, evidence.threshold) == "inconclusive"
    if math.isnan(interval.effect) or not is_open:
        return math.nan
    if math.isnan(interval.low):
        return FEWEST_USEFUL_SEEDS
    grids, distance = evidence.comparisons, abs(interval.effect - evidence.threshold)
    deviation = max(seed_deviation(grid, evidence.noise_floor) for grid in grids)
    needed = seeds_needed(deviation, max(distance, margin or 1), alpha / len(grids))
    return max(needed, 1 + max(map(len, grids)))


def _why_no_interval(evidence: Evidence, interval: Interval, needed: float) -> str:
    """Empty if the interval is worth showing."""
    if not evidence.comparisons:
        return evidence.if_none
    if math.isnan(interval.effect):
        return "no seed has finished for every held-out domain"
    if math.isnan(interval.low):
        return f"one seed gives no interval: it needs {needed} or more"
    is_vague = interval.high - interval.low > evidence.scale and not math.isnan(needed)
    return f"too few seeds: it needs about {needed:,}" if is_vague else ""
