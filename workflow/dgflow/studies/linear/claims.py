from collections.abc import Iterator
from functools import partial

import numpy as np

from dgflow.studies.linear.results import LinearResults
from dgflow.studies.shared.verdicts import KEYS, Claim, Evidence, grid_of
from dgflow.theory.risk_variance import Floats

NOVEL_C = Claim(
    1,
    "The best C for novel domains is smaller than for seen ones.",
    "log₂ C, novel minus seen",
    "log₂ C",
)
CHOSEN_C = Claim(
    2,
    "Domain-wise selection picks a smaller C than instance-wise.",
    "log₂ C, domain-wise minus instance-wise",
    "log₂ C",
)
AS_ACCURATE = Claim(
    3,
    "Domain-wise selection is at least as accurate on the held-out domain.",
    "points, domain-wise minus instance-wise",
)
MORE_DOMAINS = Claim(
    8,
    "As many examples from more domains are more accurate on a new one.",
    "points, the most source domains minus the fewest",
)
FEWER_DOMAINS_C = Claim(
    9,
    "Fewer source domains call for a smaller C.",
    "log₂ C, the fewest source domains minus the most",
    "log₂ C",
)
# Rounding two choices to whole powers of 2 gives their difference this s.d.
GRID_NOISE = (2 / 12) ** 0.5


def evidence_of(unit: LinearResults, margin: float) -> Iterator[Evidence]:
    best = unit.curves().set_index("log2_c").groupby(KEYS)[["novel", "seen"]].idxmax()
    span = max(1, int(np.ptp(unit.settings.log2_c)))
    smaller_c = partial(Evidence, holds="below", noise_floor=GRID_NOISE, largest=span, scale=span)
    yield smaller_c(NOVEL_C, [grid_of(best.novel - best.seen, unit)])
    runs = unit.selections().pivot(index=KEYS, columns="selection", values=["log2_c", "accuracy"])

    def gain(value: str, scale: int) -> list[Floats]:
        if not {"domain_wise", "instance_wise"} <= set(unit.settings.selection):
            return []
        return [scale * grid_of(runs[value].domain_wise - runs[value].instance_wise, unit)]

    lacking = "both kinds of selection must be run"
    yield smaller_c(CHOSEN_C, gain("log2_c", 1), if_none=lacking)
    yield Evidence(AS_ACCURATE, gain("accuracy", 100), "above", -margin, if_none=lacking)
    if counts := unit.settings.domain_counts:
        fits = unit.samples.query("examples == examples.max()").set_index(KEYS)
        fewest, most = (fits[fits.domains == count] for count in (counts[0], counts[-1]))
        yield Evidence(
            MORE_DOMAINS, [100 * grid_of(most.accuracy - fewest.accuracy, unit)], "above"
        )
        yield smaller_c(FEWER_DOMAINS_C, [grid_of(fewest.best_log2_c - most.best_log2_c, unit)])
