"""The variance paper's claims, and the evidence on which each is judged."""

from collections.abc import Iterator, Mapping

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

# A method is a pair of an algorithm and a kind of batch.
WEIGHTING_CORRECTION = ("WeightingCorrection", "proportional")
ERM = ("ERM", "proportional")
RIVAL_ALGORITHMS = {"VREx", "RVP"}

GainsByMethod = Mapping[tuple[str, str], Floats]


def evidence_of(unit: VarianceResults, margin: float) -> Iterator[Evidence]:
    """Yield the evidence for claims 6 and 7. Neither of them uses the `margin`."""
    gains = _gains_of_weighting_correction(unit)
    yield _evidence_against_rivals(unit, gains)
    yield _evidence_against_erm(gains)


def _gains_of_weighting_correction(unit: VarianceResults) -> GainsByMethod:
    """Return its in-distribution accuracy minus each method's, as (seeds, domains) grids."""
    accuracies = unit.points("id_accuracy")
    if WEIGHTING_CORRECTION not in accuracies:
        return {}
    return {
        method: to_seed_domain_grid(accuracies[WEIGHTING_CORRECTION] - accuracy, unit)
        for method, accuracy in accuracies.items()
    }


def _evidence_against_rivals(unit: VarianceResults, gains: GainsByMethod) -> Evidence:
    if unit.has_equal_domains:
        return Evidence(BEATS_RIVALS, [], "above", if_none=f"not applicable: {NOT_APPLICABLE}")
    algorithms = {algorithm for algorithm, _ in gains}
    grids = []
    if algorithms.issuperset(RIVAL_ALGORITHMS):
        grids = [grid for (algorithm, _), grid in gains.items() if algorithm in RIVAL_ALGORITHMS]
    return Evidence(
        BEATS_RIVALS, grids, "above", if_none="it needs weighting correction, V-REx and RVP"
    )


def _evidence_against_erm(gains: GainsByMethod) -> Evidence:
    # To beat ERM consistently is to beat it whichever domain is held out, so each domain is a
    # comparison with a grid of one column.
    grids = []
    if ERM in gains:
        grids = [domain_gains.reshape(-1, 1) for domain_gains in gains[ERM].T]
    return Evidence(
        DOES_NOT_BEAT_ERM, grids, "below", if_none="it needs weighting correction and ERM"
    )
