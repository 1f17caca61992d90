"""The complexity paper's Theorem 1 along the path of C, beside the measured gap."""

import numpy as np

from dgflow.report.results import Results
from dgflow.report.table import Entry, Number, Table
from dgflow.theory.complexity_bounds import svc_gap_bound

STUDIES = ("linear",)
PER_DATASET = True


def build(results: Results) -> Table:
    rows: list[list[Entry]] = []
    for cell in results.cells:
        for index, log2_c in enumerate(cell.settings["log2_c"]):
            each_run = []
            for run in cell.files:
                sizes, curves = run.header["source_sizes"], run.header["curves"]
                terms = svc_gap_bound(
                    2.0**log2_c,
                    run.header["radius"],
                    len(sizes),
                    min(sizes),
                    cell.settings["delta"],
                )
                source, target = curves["source_ramp"][index], curves["target_ramp"][index]
                each_run.append([source, *terms, terms.total, target - source])
            means = np.mean(each_run, axis=0).tolist()
            numbers = [Number(mean, n=len(each_run), form=".3f") for mean in means]
            vacuous = "yes" if means[0] + means[-2] >= 1 else "no"
            rows.append([cell.setting, Number(log2_c, form=".0f"), *numbers, vacuous])
    count = sum(row[-1] == "yes" for row in rows)
    where = "at every C" if count == len(rows) else f"in {count} of {len(rows)} rows"
    return Table(
        f"The bound on the gap for {results.cells[0].dataset}",
        "Ramp loss of the one-vs-rest problems, averaged over runs, with n source domains of at "
        "least m examples. The bound is the sum of the four terms before it. It is vacuous where, "
        "added to the training risk, it reaches 1, which no risk exceeds.",
        [
            "Backbone",
            "log₂ C",
            "Training risk",
            "2R(mn)",
            "2R(n)",
            "Sampling (mn)",
            "Sampling (n)",
            "Bound",
            "Measured gap",
            "Vacuous",
        ],
        rows,
        heading_columns=1,
        notes=[f"The bound is vacuous {where}."],
    )
