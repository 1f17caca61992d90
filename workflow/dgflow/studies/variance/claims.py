from collections.abc import Iterator

from dgflow.studies.shared.verdicts import Claim, Evidence, grid_of
from dgflow.studies.variance.results import NOT_APPLICABLE, VarianceResults

BEATS_RIVALS = Claim(
    6,
    "Weighting correction beats V-REx and RVP in distribution.",
    "points, weighting correction minus its best rival",
)
NOT_ERM = Claim(
    7,
    "Weighting correction does not consistently beat ERM.",
    "points, weighting correction minus ERM where it gains least",
)


def evidence_of(unit: VarianceResults, margin: float) -> Iterator[Evidence]:
    points = unit.points("id_accuracy")
    own = points.get(("WeightingCorrection", "proportional"))
    gains = {} if own is None else {row: grid_of(own - points[row], unit) for row in points}
    rivals = {row: grid for row, grid in gains.items() if row[0] in ("VREx", "RVP")}
    if unit.has_equal_domains:
        yield Evidence(BEATS_RIVALS, [], "above", if_none=f"not applicable: {NOT_APPLICABLE}")
    else:
        grids = list(rivals.values()) if len({name for name, _ in rivals}) == 2 else []
        lacking = "it needs weighting correction, V-REx and RVP"
        yield Evidence(BEATS_RIVALS, grids, "above", if_none=lacking)
    # To beat ERM consistently is to beat it whichever domain is held out.
    erm = gains.get(("ERM", "proportional"))
    each_domain = [] if erm is None else list(erm.T[:, :, None])
    yield Evidence(NOT_ERM, each_domain, "below", if_none="it needs weighting correction and ERM")
