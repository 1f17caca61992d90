"""The tables of the verdicts across datasets."""

import pandas as pd

from dgflow.report.table import Entry, Number, Table
from dgflow.studies.shared.pooled_verdicts import PooledClaim, PooledComparison, pool_claims
from dgflow.studies.shared.results import AnyReportData
from dgflow.studies.shared.verdicts import describe_points

COLUMNS = ["Claim", "Effect", "Datasets", "Above 0", "Typical", "Interval", "Needs", "Verdict"]
EFFECT_COLUMNS = ["claim", "comparison", "dataset", "effect", "low", "high", "threshold", "measure"]


def across_datasets_effects(results: AnyReportData) -> pd.DataFrame:
    """List the rows of the forest plot. The typical effect has no dataset."""
    rows = []
    for pooled_claim in pool_claims(results):
        claim = pooled_claim.evidence.claim
        threshold = pooled_claim.evidence.threshold
        for comparison in pooled_claim.comparisons:
            intervals = comparison.by_dataset | {"": comparison.pooled}
            for dataset, interval in intervals.items():
                names = [claim.number, comparison.name, dataset]
                rows.append([*names, *interval, threshold, claim.measure])
    return pd.DataFrame(rows, columns=EFFECT_COLUMNS)


def across_datasets(results: AnyReportData) -> Table:
    """Tabulate the typical effect and the verdict of each claim's comparisons."""
    rows: list[list[Entry]] = []
    for claim in pool_claims(results):
        rows += [_comparison_row(claim, comparison) for comparison in claim.comparisons]
    level = 100 * (1 - results.options.alpha)
    return Table(
        title="Verdicts across datasets",
        caption=(
            "Each dataset counts once, with its mean effect over seeds, held-out domains and "
            'backbones. "Above 0" counts the datasets on which that effect is positive. The '
            "typical effect is the Hodges–Lehmann estimate, a kind of median, and its confidence "
            "interval comes from Wilcoxon's signed-rank test. If a claim has several rows, their "
            f"intervals are widened so that, with {level:g}% confidence, all contain their true "
            "values. A penalty is named with its kind of batch: a balanced one has as many "
            "examples from every source domain, and a proportional one follows their sizes. "
            f"{describe_points(results)}"
        ),
        columns=COLUMNS,
        rows=rows,
        heading_columns=1,
    )


def _comparison_row(pooled_claim: PooledClaim, comparison: PooledComparison) -> list[Entry]:
    """Return the row of one comparison, with the verdict on that comparison alone."""
    claim = pooled_claim.evidence.claim
    effects = [interval.effect for interval in comparison.by_dataset.values()]
    return [
        f"{claim.number}. {claim.statement}",
        comparison.name or claim.measure,
        Number(len(effects), form=".0f"),
        Number(sum(effect > 0 for effect in effects), form=".0f"),
        Number(comparison.pooled.effect, form="+.2f"),
        pooled_claim.describe(comparison.pooled),
        pooled_claim.condition,
        pooled_claim.verdict_on(comparison),
    ]
