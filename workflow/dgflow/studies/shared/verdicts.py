"""Tests the papers' claims on each dataset and backbone.

A study provides the `Evidence` for each of its claims: paired differences between runs, and the
side of a threshold on which their mean should lie. A claim is supported or contradicted if the
confidence interval of that mean is wholly on one side. Otherwise it is inconclusive.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pkgutil import resolve_name
from typing import Any, Literal

import numpy as np
import pandas as pd

from dgflow.evaluation.comparison import seeds_needed
from dgflow.evaluation.intervals import (
    NO_ERROR,
    Interval,
    Over,
    SamplingError,
    extreme_interval,
    format_interval,
    seed_deviation,
    verdict,
)
from dgflow.studies.shared.results import AnyReportData, StudyResults
from dgflow.theory.risk_variance import Floats

CLAIM_COLUMNS = [
    "claim",
    "dataset",
    "backbone",
    "effect",
    "low",
    "high",
    "verdict",
    "new_domains_low",
    "new_domains_high",
    "new_domains_verdict",
    "threshold",
    "statement",
    "measure",
    "note",
    "experiment",
    "reduced",
    "unit",
    "holds",
    "seeds_needed",
    "seed_deviation",
    "example_error",
    "seeds_for_margin",
]

MIN_USEFUL_SEEDS = 3
DECIMALS = 2

DEMONSTRATION = "demonstration"
"""This takes the place of the verdicts of an experiment that is marked as too small for any."""

POINTS = "points"
"""This unit stands for the points of whichever `ScoreScale` a dataset has."""
POINTS_BY_TASK = {
    "classification": "A point of accuracy is 1% of the examples.",
    "regression": "A point of MAE is 1% of the best constant's MAE, and a lower MAE gains points.",
}


@dataclass(frozen=True)
class Claim:
    """A statement from one of the papers, which an experiment can test."""

    number: int
    statement: str
    measure: str
    """The description of the effect, which the report prints after its value."""
    unit: str = POINTS
    """The unit of measurement. Claims with the same one share an axis in the figure."""


@dataclass(frozen=True)
class Evidence:
    """The differences between runs that test one claim in one experiment unit.

    Parameters
    ----------
    claim
        The claim to test.
    comparisons
        One array of paired differences for each comparison, of shape (n_seeds, n_domains). The
        list is empty if the unit cannot test the claim.
    holds, threshold
        The claim is true if the effect is on this side of the threshold.
    extreme
        Whether the effect is the largest or the smallest of the comparisons' means.
    noise_floor
        The smallest standard deviation that one difference is assumed to have.
    max_effect
        The largest size that the effect can have. Intervals are clipped to it. For an effect in
        points, the dataset's scale decides it.
    max_useful_width
        An inconclusive interval that is wider than this tells a reader nothing. The number of seeds
        that are needed is shown in its place.
    if_none
        The explanation to show if there are no comparisons.
    example_errors
        For an effect in points, how much each comparison's mean depends on the test examples.
    comparison_names
        The name of each comparison, by which it is matched with those on other datasets. A claim
        with only one comparison needs none.
    """

    claim: Claim
    comparisons: list[Floats]
    holds: Literal["above", "below"]
    threshold: float = 0
    extreme: Literal["max", "min"] = "min"
    noise_floor: float = 0.1
    max_effect: float = math.inf
    max_useful_width: float = 20
    if_none: str = ""
    example_errors: Sequence[SamplingError] = ()
    comparison_names: Sequence[str] = ()


def to_seed_domain_grid(differences: pd.Series, unit: StudyResults[Any]) -> Floats:
    """Arrange differences, indexed by seed and held-out domain, as an array (n_seeds, n_domains).

    A seed is dropped unless it has a value for every domain that the unit holds out.
    """
    if differences.empty:
        return np.empty((0, len(unit.held_out)))
    grid = differences.unstack("held_out").reindex(columns=unit.held_out)
    return grid.dropna().to_numpy(float)


def describe_scope(results: AnyReportData) -> str:
    """Return the paragraph that tells a reader what the intervals and verdicts cover."""
    level = 100 * (1 - results.options.alpha)
    margin = results.options.margin
    return (
        "A claim is supported or contradicted only if its whole confidence interval lies on one "
        "side of its threshold. Inconclusive does not mean that there is no effect. The intervals "
        f"are widened so that, with {level:g}% confidence, all those for one dataset and backbone "
        "contain their true values. They allow for other seeds and, if the effect is in points, "
        "for other test examples from the same domains. The verdict on new domains also allows "
        "for the differences between domains, so it needs many of them. "
        f"{describe_points(results)} A claim that one method is at least as good as another "
        f"ignores a difference of up to {margin:g} {'point' if margin == 1 else 'points'}."
    )


def describe_points(results: AnyReportData) -> str:
    """Return the sentences that say what a point is."""
    tasks = {unit.task_name for unit in results.units if unit.report_code.evidence}
    return " ".join(POINTS_BY_TASK[task] for task in sorted(tasks))


def judge_claims(results: AnyReportData) -> pd.DataFrame:
    """Return a row for each claim in each unit, with the `CLAIM_COLUMNS` and `interval` as text.

    The column `verdict` is about other seeds and examples from the same domains, and
    `new_domains_verdict` is about new domains too.
    """
    margin = results.options.margin
    tests = []
    for unit in results.units:
        tests += [(unit, evidence) for evidence in _collect_evidence(unit, margin)]

    # The claims that can be tested on a dataset and backbone share alpha (Bonferroni's correction).
    n_tested = Counter(
        (unit.dataset, unit.backbone)
        for unit, evidence in tests
        if evidence.comparisons and not unit.is_demonstration
    )
    rows = []
    for unit, evidence in tests:
        alpha = results.options.alpha / max(1, n_tested[unit.dataset, unit.backbone])
        row = _judge_claim(unit, evidence, alpha, margin)
        if unit.is_demonstration:
            row |= _without_verdicts(evidence)
        rows.append(row)

    claims = pd.DataFrame(rows, columns=[*CLAIM_COLUMNS, "interval"])
    claims = claims.astype({"seeds_needed": "Int64"})
    return claims.sort_values(["dataset", "backbone", "claim"], kind="stable")


def _collect_evidence(unit: StudyResults[Any], margin: float) -> Iterator[Evidence]:
    """Yield the evidence of a unit's study, with any points named and limited by its scale."""
    if not unit.report_code.evidence:
        return
    for evidence in resolve_name(unit.report_code.evidence)(unit, margin):
        if evidence.claim.unit == POINTS:
            claim = replace(evidence.claim, unit=unit.scale.effect_unit)
            yield replace(evidence, claim=claim, max_effect=unit.scale.max_points)
        else:
            yield evidence


def _judge_claim(
    unit: StudyResults[Any], evidence: Evidence, alpha: float, margin: float
) -> dict[str, Any]:
    """Return one row of the table of claims."""
    interval = _confidence_interval(evidence, "seeds", alpha)
    new_domains_interval = _confidence_interval(evidence, "domains", alpha)
    n_seeds_needed = _estimate_seeds_needed(evidence, interval, alpha, margin)
    return {
        "claim": evidence.claim.number,
        "dataset": unit.dataset,
        "backbone": unit.backbone,
        "effect": interval.effect,
        "low": interval.low,
        "high": interval.high,
        "verdict": verdict(interval, evidence.holds, evidence.threshold),
        "new_domains_low": new_domains_interval.low,
        "new_domains_high": new_domains_interval.high,
        "new_domains_verdict": verdict(new_domains_interval, evidence.holds, evidence.threshold),
        "threshold": evidence.threshold,
        "statement": evidence.claim.statement,
        "measure": evidence.claim.measure,
        "note": _explain_missing_interval(evidence, interval, n_seeds_needed),
        "experiment": unit.names.experiment,
        "reduced": bool(unit.reductions),
        "unit": evidence.claim.unit,
        "holds": evidence.holds,
        "seeds_needed": n_seeds_needed if math.isfinite(n_seeds_needed) else math.nan,
        "interval": format_interval(interval.low, interval.high, DECIMALS, evidence.threshold),
        "seed_deviation": _largest_seed_deviation(evidence),
        "example_error": max(evidence.example_errors, default=NO_ERROR).standard_error,
        "seeds_for_margin": _seeds_to_detect(evidence, margin or 1, alpha),
    }


def _without_verdicts(evidence: Evidence) -> dict[str, Any]:
    """Return the columns that differ in a demonstration, which keeps only its effect."""
    blank_columns = ["low", "high", "new_domains_low", "new_domains_high", "seeds_needed"]
    note = "too small a run to judge the claim" if evidence.comparisons else evidence.if_none
    return {
        **dict.fromkeys(blank_columns, math.nan),
        "verdict": DEMONSTRATION,
        "new_domains_verdict": DEMONSTRATION,
        "interval": "",
        "note": note,
    }


def _confidence_interval(evidence: Evidence, over: Over, alpha: float) -> Interval:
    """Return the effect and its interval, clipped to the values that the effect can take."""
    interval = extreme_interval(
        evidence.comparisons,
        evidence.extreme,
        over,
        alpha,
        evidence.noise_floor,
        evidence.example_errors,
    )
    clipped = np.clip(interval, -evidence.max_effect, evidence.max_effect)
    return Interval(*clipped.tolist())


def _estimate_seeds_needed(
    evidence: Evidence, interval: Interval, alpha: float, margin: float
) -> float:
    """Return the number of seeds that would decide an inconclusive claim, or NaN for any other.

    The effect is assumed to stay as it is. If it is closer to the threshold than the margin, the
    result is the number of seeds that would detect an effect as large as the margin. It is
    infinite if the test examples are too few for any number of seeds.
    """
    is_decided = verdict(interval, evidence.holds, evidence.threshold) != "inconclusive"
    if is_decided or math.isnan(interval.effect):
        return math.nan
    grids = evidence.comparisons
    if min(len(grid) for grid in grids) < 2:
        return MIN_USEFUL_SEEDS
    if math.isnan(interval.low):
        return math.inf
    # No number of seeds detects an effect of zero, so a margin of 0 is replaced by 1.
    effect_size = max(abs(interval.effect - evidence.threshold), margin or 1)
    n_seeds_run = max(len(grid) for grid in grids)
    return max(_seeds_to_detect(evidence, effect_size, alpha), n_seeds_run + 1)


def _seeds_to_detect(evidence: Evidence, effect_size: float, alpha: float) -> float:
    """Return the number of seeds that would detect an effect of this size with 80% power.

    It rests only on the noise in the evidence, and not on the effect that was seen. It is NaN if
    that noise is unknown, and infinite if the test examples are too few for any number of seeds.
    """
    deviation = _largest_seed_deviation(evidence)
    example_error = max(evidence.example_errors, default=NO_ERROR)
    if math.isnan(deviation) or math.isnan(example_error.standard_error):
        return math.nan
    return seeds_needed(deviation, effect_size, alpha / len(evidence.comparisons), example_error)


def _largest_seed_deviation(evidence: Evidence) -> float:
    """Return the standard deviation between seeds of the noisiest comparison, or NaN if unknown."""
    grids = evidence.comparisons
    if not grids or min(len(grid) for grid in grids) < 2:
        return math.nan
    return max(seed_deviation(grid, evidence.noise_floor) for grid in grids)


def _explain_missing_interval(evidence: Evidence, interval: Interval, n_seeds_needed: float) -> str:
    """Return the note to show in place of the interval, or "" if the interval is worth showing."""
    if not evidence.comparisons:
        return evidence.if_none
    if math.isnan(interval.effect):
        return "no seed has finished for every held-out domain"
    if math.isnan(interval.low):
        if math.isinf(n_seeds_needed):
            return "one held-out domain gives no interval"
        return f"one seed gives no interval: it needs {n_seeds_needed} or more"
    is_inconclusive = not math.isnan(n_seeds_needed)
    if is_inconclusive and interval.high - interval.low > evidence.max_useful_width:
        if math.isinf(n_seeds_needed):
            return "too few test examples for any number of seeds"
        return f"too few seeds: it needs about {n_seeds_needed:,}"
    return ""
