"""The variance paper's claims, and the evidence on which each is judged."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import NamedTuple

import pandas as pd

from dgflow.studies.networks.resampling import changes_by_method, in_distribution_changes
from dgflow.studies.shared.resampling import complete_seeds, example_error
from dgflow.studies.shared.verdicts import Claim, Evidence, to_seed_domain_grid
from dgflow.studies.variance.results import NOT_APPLICABLE, VarianceResults
from dgflow.theory.risk_variance import Floats

BEATS_RIVALS = Claim(
    number=6,
    statement="Weighting correction beats V-REx and RVP in distribution.",
    measure="points, weighting correction minus its best rival",
)
DOES_NOT_BEAT_ERM = Claim(
    number=7,
    statement="Weighting correction does not consistently beat ERM.",
    measure="points, weighting correction minus ERM where it gains least",
)

# These two are judged only across datasets.
A_PENALTY_BEATS_ERM_ON_NEW_DOMAINS = Claim(
    number=10,
    statement="A variance penalty beats ERM on a new domain.",
    measure="points on the held-out domain, penalty minus ERM",
)
A_PENALTY_BEATS_ERM_IN_DISTRIBUTION = Claim(
    number=11,
    statement="A variance penalty beats ERM in distribution.",
    measure="points on the source domains, penalty minus ERM",
)

# A method is a pair of an algorithm and a kind of batch.
WEIGHTING_CORRECTION = ("WeightingCorrection", "proportional")
ERM = ("ERM", "proportional")
RIVAL_ALGORITHMS = {"VREx", "RVP"}


class Gain(NamedTuple):
    """Weighting correction's in-distribution lead over another method, in points."""

    grid: Floats
    """It has the shape (seeds, domains)."""
    changes: pd.DataFrame
    """These are the jackknife's changes of each entry of the grid."""


GainsByMethod = Mapping[tuple[str, str], Gain]


def collect_evidence(unit: VarianceResults, margin: float) -> Iterator[Evidence]:
    """Yield the evidence for claims 6 and 7. Neither of them uses the `margin`."""
    gains = _gains_of_weighting_correction(unit)
    yield _evidence_against_rivals(unit, gains)
    yield _evidence_against_erm(unit, gains)


def collect_pooled_evidence(unit: VarianceResults, margin: float) -> list[Evidence]:
    """Return the evidence for claims 10 and 11. A lead only counts beyond `margin` points."""
    return [
        _penalties_against_erm(A_PENALTY_BEATS_ERM_ON_NEW_DOMAINS, unit, unit.ood_column, margin),
        _penalties_against_erm(A_PENALTY_BEATS_ERM_IN_DISTRIBUTION, unit, unit.id_column, margin),
    ]


def _penalties_against_erm(
    claim: Claim, unit: VarianceResults, score_column: str, margin: float
) -> Evidence:
    """Compare each penalty with ERM on the same kind of batch."""
    points = unit.points(score_column)
    names = []
    grids = []
    for (algorithm, batches), penalty_points in points.items():
        if algorithm != "ERM" and ("ERM", batches) in points:
            names.append(unit.method_name(algorithm, batches, ", "))
            grids.append(to_seed_domain_grid(penalty_points - points["ERM", batches], unit))
    return Evidence(
        claim, grids, holds="above", threshold=margin, extreme="max", comparison_names=names
    )


def _gains_of_weighting_correction(unit: VarianceResults) -> GainsByMethod:
    """Return its gain over each method."""
    points = unit.points(unit.id_column)
    if WEIGHTING_CORRECTION not in points:
        return {}
    is_pooled = unit.settings.id_accuracy == "pooled"
    changes = changes_by_method(unit, partial(in_distribution_changes, unit, is_pooled=is_pooled))
    gains = {}
    for method, method_points in points.items():
        gains[method] = Gain(
            grid=to_seed_domain_grid(points[WEIGHTING_CORRECTION] - method_points, unit),
            changes=complete_seeds(changes[WEIGHTING_CORRECTION] - changes[method], unit),
        )
    return gains


def _evidence_against_rivals(unit: VarianceResults, gains: GainsByMethod) -> Evidence:
    if unit.has_equal_domains:
        return Evidence(BEATS_RIVALS, [], "above", if_none=f"not applicable: {NOT_APPLICABLE}")
    algorithms = {algorithm for algorithm, _ in gains}
    rivals = []
    if algorithms.issuperset(RIVAL_ALGORITHMS):
        rivals = [gain for (algorithm, _), gain in gains.items() if algorithm in RIVAL_ALGORITHMS]
    return Evidence(
        BEATS_RIVALS,
        [gain.grid for gain in rivals],
        holds="above",
        if_none="it needs weighting correction, V-REx and RVP",
        example_errors=[example_error(gain.changes, unit) for gain in rivals],
    )


def _evidence_against_erm(unit: VarianceResults, gains: GainsByMethod) -> Evidence:
    # To beat ERM consistently is to beat it whichever domain is held out, so each domain is a
    # comparison with a grid of one column.
    grids = []
    example_errors = []
    if ERM in gains:
        grid, changes = gains[ERM]
        for column, domain in enumerate(unit.held_out):
            grids.append(grid[:, [column]])
            is_of_domain = changes.index.get_level_values("held_out") == domain
            example_errors.append(example_error(changes[is_of_domain], unit))
    return Evidence(
        DOES_NOT_BEAT_ERM,
        grids,
        holds="below",
        if_none="it needs weighting correction and ERM",
        example_errors=example_errors,
    )
