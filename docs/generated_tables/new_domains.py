"""Prints the tables of explanation/results.md that test an exported model on new domains."""

import pandas as pd

from generated_tables.markdown import print_table, read_result

WARNING_COUNTS = ["Single rows warned of", "Batches of 20", "Whole batches"]


def calibration() -> None:
    """Print the log loss and calibration error after each way of calibrating."""
    rows = []
    for dataset in ["PACS", "reviews", "activities"]:
        table = read_result(f"compare/model_probabilities_{dataset}", dtype=str)
        # The unnamed comparison is the one that recommended the linear model.
        for method, scores in table.groupby(table.Comparison.fillna("linear"), sort=False):
            scores = scores.set_index("Calibrated on")
            cells = scores["Log loss"] + ", " + scores.ECE
            in_order = cells[["left-out domains", "random folds", "nothing"]]
            rows.append([dataset, f"`{method}`", *in_order])
    print_table(["Data", "Method", "Held-out domains", "Random folds", "Not calibrated"], rows)


def warnings_of_shift() -> None:
    """Print how often each kind of input got a warning, summed over the datasets."""
    table = read_result("shift/warnings")
    is_unknown_class = table.Input.str.startswith("an unknown class")
    table.loc[is_unknown_class, "Input"] = "an unknown class of " + table.Data

    rows = []
    for name, set_ups in table.groupby("Input", sort=False):
        shares = [_total_share(set_ups[column]) for column in WARNING_COUNTS]
        marked = set_ups["Examples marked"].str.rstrip("%").astype(float)
        rows.append([name, *shares, f"{marked.min():.1f} to {marked.max():.1f}%"])
    print_table(["Input", *WARNING_COUNTS, "Examples marked unusual, by dataset"], rows)


def review() -> None:
    """Print how well review and the estimate of accuracy held on new domains."""
    table = read_result("review/new_domains", dtype=str)
    print_table(list(table.columns), table.to_numpy().tolist())


def onnx_agreement() -> None:
    """Print how closely ONNX files agree with the models that they were made from."""
    rows = []
    for _, row in read_result("onnx/agreement").iterrows():
        other_labels = "" if pd.isna(row.other_labels) else f"{row.other_labels:.0f}"
        difference = f"{row.largest_difference:g}"
        size = f"{row.file_mb:.2f}"
        rows.append([row.dataset, row.model, f"{row.examples:,}", other_labels, difference, size])
    header = ["Data", "Model", "Examples", "Labels that differ", "Largest difference", "File (MB)"]
    print_table(header, rows)


def _total_share(counts: pd.Series) -> str:
    """Add up counts such as "3 of 160", and return their total as a percentage."""
    n_warnings, n_inputs = counts.str.split(" of ", expand=True).astype(int).sum()
    return f"{n_warnings / n_inputs:.1%} of {n_inputs:,}"
