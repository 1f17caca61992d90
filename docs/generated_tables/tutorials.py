"""Prints the results that the tutorials for tables, images, text and time show."""

import pandas as pd

from generated_tables.markdown import REPRODUCTION, print_table, read_result


def cars() -> None:
    """Print each method's mean and worst MAE on the held-out makers of cars."""
    rows = [
        [f"`{row.method}`", f"{row.score:.2f}", f"{row.worst_domain:.2f}"]
        for row in read_result("table_tutorial/leaderboard").itertuples()
    ]
    print_table(["Candidate", "Score", "Worst domain"], rows)


def pacs_summary() -> None:
    """Print the text with which the comparison on PACS ends, as a block of output."""
    summary = (REPRODUCTION / "tutorial/summary.txt").read_text(encoding="utf-8")
    print(f"\n```text\n{summary.strip()}\n```\n")


def sentences() -> None:
    """Print each candidate's mean and worst accuracy on the held-out kinds of review."""
    rows = []
    for row in read_result("text/leaderboard").query("dataset == 'sentences'").itertuples():
        candidate = f"`{row.method}`"
        if row.method == "linear":
            candidate += f" on `{row.backbone}`"
        rows.append([candidate, f"{100 * row.score:.1f}", f"{100 * row.worst_domain:.1f}"])
    print_table(["Candidate", "Score", "Worst domain"], rows)


def bike_errors() -> None:
    """Print the recommended model's MAE, bias and coverage in each quarter."""
    errors = read_result("time/model_errors_bike", index_col="Domain").drop("Average")
    columns = ["MAE", "Bias", "Coverage (%)"]
    rows = []
    for quarter, values in errors[columns].iterrows():
        rows.append([quarter, *("" if pd.isna(value) else f"{value:.1f}" for value in values)])
    print_table(["Quarter", *columns], rows)
