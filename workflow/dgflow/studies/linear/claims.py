"""The claims that the study `linear` tests, and the evidence for them."""

from dataclasses import replace

import pandas as pd

from dgflow.studies.linear.results import LinearResults
from dgflow.studies.shared.resampling import (
    PAIRING_KEYS,
    changes_frame,
    complete_seeds,
    example_error,
    example_error_from_domains,
)
from dgflow.studies.shared.verdicts import Claim, Evidence, to_seed_domain_grid
from dgflow.theory.risk_variance import Floats

NOVEL_DOMAINS_NEED_SMALLER_C = Claim(
    number=1,
    statement="A new domain calls for stronger regularisation than a seen one.",
    measure="best log₂ C, new minus seen domains",
    unit="log₂ C",
)
DOMAIN_WISE_PICKS_SMALLER_C = Claim(
    number=2,
    statement="Domain-wise selection regularises more strongly than instance-wise.",
    measure="chosen log₂ C, domain-wise minus instance-wise",
    unit="log₂ C",
)
DOMAIN_WISE_IS_AS_ACCURATE = Claim(
    number=3,
    statement="Domain-wise selection is at least as good as instance-wise on a new domain.",
    measure="points, domain-wise minus instance-wise",
)
MORE_DOMAINS_ARE_MORE_ACCURATE = Claim(
    number=8,
    statement="The same number of examples is worth more if it comes from more domains.",
    measure="points, the most source domains minus the fewest",
)
FEWER_DOMAINS_NEED_SMALLER_C = Claim(
    number=9,
    statement="Fewer source domains call for stronger regularisation.",
    measure="best log₂ C, the fewest source domains minus the most",
    unit="log₂ C",
)

GRID_NOISE = (2 / 12) ** 0.5
"""Rounding two values of log₂ C to whole numbers adds this standard deviation to their gap."""


def collect_evidence(unit: LinearResults, margin: float) -> list[Evidence]:
    """Return the evidence for each claim. "As good" means at most `margin` points worse."""
    c_evidence, score_evidence = _selection_rule_evidence(unit, margin)
    # Only a verdict on one dataset needs this error, which is computed from all the predictions.
    if score_evidence.comparisons:
        changes = _score_changes(unit, "domain_wise") - _score_changes(unit, "instance_wise")
        error = example_error(complete_seeds(changes, unit), unit)
        score_evidence = replace(score_evidence, example_errors=[error])
    evidence = [_novel_domain_evidence(unit), c_evidence, score_evidence]
    if unit.settings.domain_counts:
        evidence += _domain_count_evidence(unit)
    return evidence


def collect_pooled_evidence(unit: LinearResults, margin: float) -> list[Evidence]:
    """Return the evidence for the two claims that are also judged across datasets."""
    _, score_evidence = _selection_rule_evidence(unit, margin)
    return [_novel_domain_evidence(unit), score_evidence]


def _novel_domain_evidence(unit: LinearResults) -> Evidence:
    """Compare the best C for a domain that was not trained on with that for one that was."""
    curves = unit.curves().set_index("log2_c")
    curves[["novel", "seen"]] *= unit.scale.metric.sign
    best_log2_c = curves.groupby(PAIRING_KEYS)[["novel", "seen"]].idxmax()
    differences = to_seed_domain_grid(best_log2_c.novel - best_log2_c.seen, unit)
    return _smaller_c_evidence(NOVEL_DOMAINS_NEED_SMALLER_C, [differences], unit)


def _selection_rule_evidence(unit: LinearResults, margin: float) -> list[Evidence]:
    """Compare domain-wise with instance-wise selection, in their C and in their scores."""
    c_comparisons = []
    score_comparisons = []
    if {"domain_wise", "instance_wise"}.issubset(unit.settings.selection):
        runs = unit.selections().set_index(PAIRING_KEYS).sort_index()
        domain_wise = runs[runs.selection == "domain_wise"]
        instance_wise = runs[runs.selection == "instance_wise"]
        c_differences = domain_wise.log2_c - instance_wise.log2_c
        score_differences = domain_wise.score - instance_wise.score
        c_comparisons.append(to_seed_domain_grid(c_differences, unit))
        score_comparisons.append(unit.scale.points(to_seed_domain_grid(score_differences, unit)))
    if_none = "it needs both domain-wise and instance-wise selection"
    return [
        _smaller_c_evidence(DOMAIN_WISE_PICKS_SMALLER_C, c_comparisons, unit, if_none),
        Evidence(
            DOMAIN_WISE_IS_AS_ACCURATE,
            score_comparisons,
            holds="above",
            threshold=-margin,
            if_none=if_none,
        ),
    ]


def _score_changes(unit: LinearResults, rule: str) -> pd.DataFrame:
    """Return the jackknife's changes of one rule's held-out scores, in points."""
    changes = {}
    for predictions in unit.predictions():
        if predictions.selection == rule:
            assert predictions.rows is not None
            scores = unit.scale.example_scores(predictions.labels, predictions.predicted)
            change = unit.jackknife.changes_of_mean(scores, predictions.rows)
            changes[predictions.seed, predictions.held_out] = unit.scale.points(change)
    return changes_frame(changes)


def _domain_count_evidence(unit: LinearResults) -> list[Evidence]:
    """Compare the most source domains with the fewest, at the largest total of examples."""
    samples = unit.samples.query("examples == examples.max()").set_index(PAIRING_KEYS)
    fewest = samples[samples.domains == min(unit.settings.domain_counts)]
    most = samples[samples.domains == max(unit.settings.domain_counts)]
    score_differences = unit.scale.points(to_seed_domain_grid(most.score - fewest.score, unit))
    c_differences = to_seed_domain_grid(fewest.best_log2_c - most.best_log2_c, unit)
    return [
        Evidence(
            MORE_DOMAINS_ARE_MORE_ACCURATE,
            [score_differences],
            holds="above",
            example_errors=[example_error_from_domains(score_differences)],
        ),
        _smaller_c_evidence(FEWER_DOMAINS_NEED_SMALLER_C, [c_differences], unit),
    ]


def _smaller_c_evidence(
    claim: Claim, comparisons: list[Floats], unit: LinearResults, if_none: str = ""
) -> Evidence:
    """Return the evidence for a claim that a difference in log₂ C is below zero."""
    log2_c = unit.settings.log2_c
    grid_width = max(1, max(log2_c) - min(log2_c))
    return Evidence(
        claim,
        comparisons,
        holds="below",
        noise_floor=GRID_NOISE,
        max_effect=grid_width,
        max_useful_width=grid_width,
        if_none=if_none,
    )
