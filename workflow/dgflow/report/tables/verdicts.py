"""The verdicts, for a paper or a manual."""

import math

from dgflow.report.results import Results
from dgflow.report.table import MISSING, Entry, Number, Table
from dgflow.report.verdicts import SCOPE, verdicts

STUDIES = ("linear", "complexity", "variance")


def build(results: Results) -> Table:
    titles = {tuple(cell.names.values()): cell.title for cell in results.cells}
    rows: list[list[Entry]] = []
    for row in verdicts(results).itertuples():
        interval = MISSING if math.isnan(row.low) else f"{row.low:z.2f} to {row.high:z.2f}"
        title = titles[row.experiment, row.dataset, row.backbone]
        claim = f"{row.claim}. {row.statement}"
        rows.append(
            [
                title,
                claim,
                Number(row.effect, form=".2f"),
                interval,
                row.verdict,
                row.new_domains_verdict,
            ]
        )
    options = results.options["claims"]
    return Table(
        "Verdicts",
        "Effects of claims 1 and 2 are in log₂ C, and the others in points of accuracy. "
        + SCOPE.format(level=100 * (1 - options["alpha"]), margin=options["margin"]),
        ["Dataset", "Claim", "Effect", "Interval", "These domains", "New domains"],
        rows,
        heading_columns=1,
    )
