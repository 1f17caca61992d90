"""Judges every claim on every dataset and backbone."""

import math
from collections import Counter

import numpy as np
import pandas as pd

from dgflow.report.claims import EFFECTS, STATEMENTS, Evidence, evidence_of
from dgflow.report.results import Results
from dgflow.stats.intervals import Interval, Over, extreme_interval, verdict

COLUMNS = [
    "claim", "dataset", "backbone", "effect", "low", "high", "verdict", "new_domains_low",
    "new_domains_high", "new_domains_verdict", "threshold", "statement", "measure", "note",
    "experiment", "reduced",
]  # fmt: skip
SCOPE = (
    "Intervals hold at {level:g}% for all claims on a dataset and backbone together. They cover "
    "other seeds on these same domains and examples. The verdict on new domains also counts how "
    "held-out domains differ, and with few of them is seldom decisive. Claims 3 and 5 "
    "allow a margin of {margin:g} in points of accuracy. Inconclusive does not mean equal."
)


def verdicts(results: Results) -> pd.DataFrame:
    """`verdict` covers new seeds on these domains; `new_domains_verdict` covers new domains."""
    options = results.options["claims"]
    found = [
        (cell, evidence)
        for cell in results.cells
        for evidence in evidence_of(cell, options["margin"])
    ]
    tested = Counter(
        (cell.dataset, cell.backbone) for cell, evidence in found if evidence.comparisons
    )
    rows = []
    for cell, evidence in found:
        alpha = options["alpha"] / max(1, tested[cell.dataset, cell.backbone])
        seeds, domains = _interval(evidence, "seeds", alpha), _interval(evidence, "domains", alpha)
        rows.append(
            cell.names
            | seeds._asdict()
            | {
                "claim": evidence.claim,
                "verdict": verdict(seeds, evidence.holds, evidence.threshold),
                "new_domains_low": domains.low,
                "new_domains_high": domains.high,
                "new_domains_verdict": verdict(domains, evidence.holds, evidence.threshold),
                "threshold": evidence.threshold,
                "statement": STATEMENTS[evidence.claim],
                "measure": EFFECTS[evidence.claim],
                "note": _why_no_interval(evidence, seeds),
                "reduced": bool(cell.reductions),
            }
        )
    return pd.DataFrame(rows, columns=COLUMNS).sort_values(
        ["dataset", "backbone", "claim"], kind="stable"
    )


def _interval(evidence: Evidence, over: Over, alpha: float) -> Interval:
    ends = extreme_interval(
        evidence.comparisons, evidence.extreme, over, alpha, evidence.noise_floor
    )
    return Interval(*np.clip(ends, -evidence.largest, evidence.largest).tolist())


def _why_no_interval(evidence: Evidence, interval: Interval) -> str:
    if not evidence.comparisons:
        return evidence.if_none
    if math.isnan(interval.effect):
        return "no seed has finished for every held-out domain"
    return "one seed gives no interval" if math.isnan(interval.low) else ""
