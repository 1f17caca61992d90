"""Pools the evidence for each claim over datasets, and judges it.

Each dataset gives one number for each comparison: its mean effect over seeds, held-out domains and
backbones. The verdict rests on those numbers alone, so a dataset with many runs counts no more
than one with few.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pkgutil import resolve_name

import numpy as np

from dgflow.evaluation.intervals import (
    Interval,
    extreme_of,
    format_interval,
    paired_interval,
    verdict,
)
from dgflow.evaluation.pooling import datasets_needed, pooled_interval
from dgflow.studies.shared.results import AnyReportData
from dgflow.studies.shared.settings import MIN_POOLED_DATASETS
from dgflow.studies.shared.verdicts import DECIMALS, POINTS, Evidence

EXPLANATION = (
    "The typical effect is a kind of median over the datasets. Together, they can decide a claim "
    "that is inconclusive on each of them alone. A verdict needs the whole confidence interval to "
    "lie on one side of the threshold, and is not corrected for the number of claims."
)


@dataclass(frozen=True)
class PooledComparison:
    """One comparison, such as a penalty against ERM, on all the datasets that have it.

    Attributes
    ----------
    name : str
        What is compared. It is empty if the claim has only one comparison.
    by_dataset : dict of str to Interval
        Each dataset's effect, with an interval for new domains of that dataset.
    pooled : Interval
        The typical effect across the datasets.
    """

    name: str
    by_dataset: dict[str, Interval]
    pooled: Interval


@dataclass(frozen=True)
class PooledClaim:
    """A claim, and its comparisons across datasets.

    Attributes
    ----------
    evidence : Evidence
        One dataset's evidence, which stands for all in its claim, threshold and direction.
    comparisons : list of PooledComparison
    alpha : float
        The significance level of each comparison.
    """

    evidence: Evidence
    comparisons: list[PooledComparison]
    alpha: float

    @property
    def interval(self) -> Interval:
        """The effect that the claim is about, which is the extreme one of its comparisons."""
        intervals = [comparison.pooled for comparison in self.comparisons]
        return extreme_of(intervals, self.evidence.extreme)

    @property
    def verdict(self) -> str:
        """Whether the claim is "supported", "contradicted" or "inconclusive"."""
        return verdict(self.interval, self.evidence.holds, self.evidence.threshold)

    def verdict_on(self, comparison: PooledComparison) -> str:
        """Return the verdict that the claim would get if this were its only comparison."""
        return verdict(comparison.pooled, self.evidence.holds, self.evidence.threshold)

    @property
    def deciding_comparison(self) -> PooledComparison:
        """Of the comparisons whose own verdict is the claim's, the one with the largest effect."""
        agreeing = [
            comparison
            for comparison in self.comparisons
            if self.verdict_on(comparison) == self.verdict
        ]
        return max(agreeing, key=lambda comparison: comparison.pooled.effect)

    @property
    def condition(self) -> str:
        """Where the effect must lie for the claim to hold, such as "above 1"."""
        return f"{self.evidence.holds} {self.evidence.threshold:zg}"

    @property
    def n_datasets(self) -> int:
        """The number of datasets that have every comparison."""
        return min(len(comparison.by_dataset) for comparison in self.comparisons)

    def describe(self, interval: Interval) -> str:
        """Return one of its intervals as text, or how many datasets an interval would need."""
        if math.isnan(interval.low):
            return f"needs {datasets_needed(self.alpha)} datasets"
        return format_interval(interval.low, interval.high, DECIMALS, self.evidence.threshold)


def pool_claims(results: AnyReportData) -> list[PooledClaim]:
    """Return each claim for which at least `MIN_POOLED_DATASETS` datasets have evidence."""
    evidence_by_claim: dict[int, list[tuple[str, Evidence]]] = defaultdict(list)
    for unit in results.units:
        dataset = results.options.pooled_as.get(unit.dataset)
        if not dataset or not unit.report_code.pooled_evidence or unit.is_demonstration:
            continue
        collect_evidence = resolve_name(unit.report_code.pooled_evidence)
        for evidence in collect_evidence(unit, results.options.margin):
            evidence_by_claim[evidence.claim.number].append((dataset, evidence))

    claims = []
    for number in sorted(evidence_by_claim):
        claim = pool_claim(evidence_by_claim[number], results.options.alpha)
        if claim.comparisons:
            claims.append(claim)
    return claims


def pool_claim(evidence_by_unit: Sequence[tuple[str, Evidence]], alpha: float) -> PooledClaim:
    """Pool one claim, given each experiment unit's evidence and the name of its dataset."""
    # These are keyed by comparison and then by dataset, and have an entry for each unit.
    intervals: dict[str, dict[str, list[Interval]]] = defaultdict(lambda: defaultdict(list))
    for dataset, evidence in evidence_by_unit:
        names = evidence.comparison_names or [""] * len(evidence.comparisons)
        for name, differences in zip(names, evidence.comparisons, strict=True):
            if differences.size:
                interval = paired_interval(differences, "domains", alpha, evidence.noise_floor)
                intervals[name][dataset].append(interval)

    names = [name for name in intervals if len(intervals[name]) >= MIN_POOLED_DATASETS]
    # The claim's comparisons share alpha (Bonferroni's correction).
    comparison_alpha = alpha / max(1, len(names))
    comparisons = []
    for name in names:
        by_dataset = {dataset: _average(units) for dataset, units in intervals[name].items()}
        effects = [interval.effect for interval in by_dataset.values()]
        pooled = pooled_interval(effects, comparison_alpha)
        comparisons.append(PooledComparison(name, by_dataset, pooled))
    _, first_evidence = evidence_by_unit[0]
    return PooledClaim(first_evidence, comparisons, comparison_alpha)


def _average(intervals: Sequence[Interval]) -> Interval:
    """Return the mean of one dataset's effects under several backbones or experiments.

    The ends are averaged too. The units share their examples, so more of them do not narrow it.
    """
    return Interval(*np.mean(intervals, axis=0).tolist())


def summary_sentences(results: AnyReportData) -> list[str]:
    """Return the verdict on each claim across datasets in words, for the report and terminal."""
    sentences = [summarise_claim(claim) for claim in pool_claims(results)]
    return [*sentences, EXPLANATION] if sentences else []


def summarise_claim(pooled_claim: PooledClaim) -> str:
    """Return one claim's verdict in words, with the effect and the interval behind it."""
    claim = pooled_claim.evidence.claim
    opening = (
        f"{pooled_claim.verdict.capitalize()} on {pooled_claim.n_datasets} datasets taken "
        f'together: "{claim.statement}"'
    )
    if math.isnan(pooled_claim.interval.low):
        return f"{opening} A verdict {pooled_claim.describe(pooled_claim.interval)}."

    comparisons = pooled_claim.comparisons
    quoted = pooled_claim.deciding_comparison
    unit = POINTS if claim.unit == POINTS else f"in {claim.unit}"
    effect = (
        f"{quoted.pooled.effect:+z.{DECIMALS}f} {unit} (confidence interval "
        f"{pooled_claim.describe(quoted.pooled)})"
    )
    if len(comparisons) == 1:
        return (
            f"{opening} This needs a typical effect {pooled_claim.condition}, and it is {effect}."
        )
    return (
        f"{opening} This needs a typical effect {pooled_claim.condition} for at least one of "
        f'{len(comparisons)} methods. For "{quoted.name}", it is {effect}.'
    )
