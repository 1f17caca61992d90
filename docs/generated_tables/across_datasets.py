"""The tables of docs/explanation/across-datasets.md."""

from collections import Counter

import pandas as pd

from dgflow.evaluation.intervals import extreme_of, verdict
from dgflow.evaluation.pooling import pooled_interval
from generated_tables.markdown import print_table, read_result
from generated_tables.papers import STATEMENTS

ALPHA = 0.05
CLAIMS_THAT_HOLD_BELOW = {1}


def verdicts() -> None:
    """Print the typical effect of each comparison, and the verdict on each claim."""
    table = read_result("across_datasets/across_datasets", dtype=str).fillna("")
    table["Claim"] = table.Claim.mask(table.Claim.duplicated(), "")
    # The CSV file puts a quote before a leading minus sign, so that spreadsheets show it as text.
    table["Interval"] = table.Interval.str.lstrip("'")
    table["Effect"] = table.Effect.str.removesuffix(", proportional")
    columns = ["Claim", "Effect", "Above 0", "Typical", "Interval", "Needs", "Verdict"]
    table["Above 0"] += " of " + table.Datasets
    print_table(columns, table[columns].to_numpy())


def robustness() -> None:
    """Print each claim's verdict under a stricter test, and with each dataset left out in turn."""
    effects = read_result("across_datasets/across_datasets_effects").dropna(subset="dataset")
    n_claims = effects.claim.nunique()
    rows = []
    for number, claim_effects in effects.groupby("claim"):
        without_one = Counter(
            _judge(claim_effects[claim_effects.dataset != dataset], ALPHA)
            for dataset in claim_effects.dataset.unique()
        )
        tally = ", ".join(f"{name} in {count}" for name, count in without_one.most_common())
        rows.append([STATEMENTS[number], _judge(claim_effects, ALPHA / n_claims), tally])
    print_table(["Claim", "If the four claims share the 5%", "Without one dataset"], rows)


def _judge(effects: pd.DataFrame, alpha: float) -> str:
    """Return the verdict on one claim, given its effect for each comparison and dataset."""
    comparisons = effects.groupby("comparison", dropna=False).effect
    intervals = [pooled_interval(values, alpha / len(comparisons)) for _, values in comparisons]
    largest = extreme_of(intervals, "max")
    threshold = effects.threshold.iloc[0]
    if effects.claim.iloc[0] in CLAIMS_THAT_HOLD_BELOW:
        return verdict(largest, "below", threshold)
    return verdict(largest, "above", threshold)


def error_rates() -> None:
    """Print how often the pooled interval missed in simulation, beside Student's interval."""
    table = read_result("across_datasets/pooling", dtype=str)
    table["Effects"] = table.Effects.mask(table.Effects.duplicated(), "")
    print_table(table.columns, table.to_numpy())
