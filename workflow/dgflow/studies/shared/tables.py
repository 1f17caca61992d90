"""The tables that draw on every study."""

import math
from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from dgflow.inputs.jobs import Manifest
from dgflow.report.table import MISSING, Entry, Number, Table
from dgflow.studies.shared.findings import Findings, Results
from dgflow.studies.shared.jobs import Exhibit
from dgflow.studies.shared.verdicts import judged, scope


@Exhibit("listing", needs="claims")
def claims(results: Results[Findings[Any]]) -> pd.DataFrame:
    return judged(results)


@Exhibit("table", needs="claims", in_report="no")
def verdicts(results: Results[Findings[Any]]) -> Table:
    titles = {tuple(vars(cell.names).values()): cell.title for cell in results.cells}
    rows: list[list[Entry]] = []
    for row in judged(results).itertuples():
        interval = MISSING if math.isnan(row.low) else f"{row.low:z.2f} to {row.high:z.2f}"
        claim = titles[row.experiment, row.dataset, row.backbone], f"{row.claim}. {row.statement}"
        effect = Number(row.effect, form=".2f")
        rows.append([*claim, effect, interval, row.verdict, row.new_domains_verdict])
    return Table(
        "Verdicts",
        "Effects of claims 1 and 2 are in log₂ C, and the others in points of accuracy. "
        + scope(results),
        ["Dataset", "Claim", "Effect", "Interval", "These domains", "New domains"],
        rows,
        heading_columns=1,
    )


@Exhibit("table", needs="data", per_dataset=True)
def class_accuracy(results: Results[Findings[Any]]) -> Table:
    classes: list[str] = []
    rows: list[list[Entry]] = []
    for cell in results.cells:
        recalls: dict[str, list[pd.Series]] = defaultdict(list)
        for found in cell.predictions():
            classes, right = found.classes, pd.Series(found.predicted == found.labels)
            if found.heading:
                recalls[found.heading].append(right.groupby(found.labels).mean())
        for heading, each_run in recalls.items():
            grid = pd.DataFrame(each_run).reindex(columns=np.arange(len(classes)))
            scores = [Number(100 * grid[c].mean(), n=int(grid[c].count())) for c in grid]
            rows.append([cell.study, cell.setting, heading, *scores])
    return Table(
        f"Accuracy by class on {results.dataset}",
        "The share (%) of each class's held-out examples that the selected model labels rightly, "
        "averaged over seeds and the held-out domains that have the class.",
        ["Study", "Backbone", "Model", *classes],
        rows,
        heading_columns=2,
    )


@Exhibit("table", needs="data")
def flagged_runs(results: Results[Findings[Any]]) -> Table:
    rows: list[list[Entry]] = []
    for cell in results.cells:
        for name, own in cell.flags().groupby("name"):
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


@Exhibit("table", needs="data", reads_manifests=True)
def data_problems(results: Results[Findings[Any]]) -> Table:
    rows: list[list[Entry]] = []
    for dataset, notes in results.options.data_notes.items():
        manifests = [Manifest.read(path) for path in results.manifests[dataset]]
        if not all(manifest.verified for manifest in manifests):
            rows.append([dataset, "unverified", "no checksum is known for the download"])
        for manifest in manifests:
            rows += [[dataset, bad.action, f"{bad.id}: {bad.fault}"] for bad in manifest.mended]
        rows += [[dataset, "note", note] for note in notes]
    return Table(
        "Data problems",
        "What was left out of the data, or is unusual in it.",
        ["Dataset", "Kind", "Detail"],
        rows,
        heading_columns=1,
        notes=[] if rows else ["None were found."],
    )
