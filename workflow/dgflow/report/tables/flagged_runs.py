"""Runs that diverged, learnt nothing, did not converge, or chose C at the edge of the grid."""

from dgflow.report import linear_results, neural_results
from dgflow.report.results import Results
from dgflow.report.table import Entry, Number, Table

STUDIES = ("linear", "complexity", "variance")


def build(results: Results) -> Table:
    rows: list[list[Entry]] = []
    for cell in results.cells:
        if cell.study == "linear":
            runs, by = linear_results.selections(cell), "selection"
        else:
            runs, by = neural_results.trials(cell, with_curve=True), "algorithm"
        for name, own in runs.groupby(by):
            for flag in sorted({flag for flags in own["flags"] for flag in flags.split()}):
                hit = own[own["flags"].str.contains(flag)]
                counts = [Number(len(hit), form=".0f"), Number(len(own), form=".0f")]
                where = ", ".join(hit.held_out.unique())
                rows.append([cell.title, cell.study, name, flag.replace("_", " "), *counts, where])
    return Table(
        "Flagged runs",
        "Flagged runs stay in every table. linear_runs.csv and trials.csv name each of them.",
        ["Dataset", "Study", "Rule or algorithm", "Flag", "Flagged", "Out of", "Held out"],
        rows,
        heading_columns=2,
        notes=[] if rows else ["No run was flagged."],
    )
