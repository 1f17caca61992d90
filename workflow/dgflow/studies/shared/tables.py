"""The tables that draw on every study."""

from typing import Any

import numpy as np
import pandas as pd

from dgflow.core.names import listed, natural_order
from dgflow.core.parquet import read_chunks
from dgflow.data.copies import Copies
from dgflow.data.manifest import IDENTITY_COLUMNS
from dgflow.inputs.jobs import Manifest
from dgflow.report.table import Entry, Number, Table
from dgflow.studies.shared.results import ReportData, StudyResults
from dgflow.studies.shared.verdicts import judged, scope

MOST_DOMAINS_SHOWN = 10


def claims(results: ReportData[StudyResults[Any]]) -> pd.DataFrame:
    return judged(results)


def verdicts(results: ReportData[StudyResults[Any]]) -> Table:
    rows: list[list[Entry]] = []
    for row in judged(results).itertuples():
        interval = row.note or f"{row.low:z.2f} to {row.high:z.2f}"
        claim = results.title_of(row), f"{row.claim}. {row.statement}"
        effect = Number(row.effect, form=".2f")
        rows.append([*claim, effect, interval, row.verdict, row.new_domains_verdict])
    return Table(
        "Verdicts",
        "Effects on C are in log₂ C, and the others in points of accuracy. " + scope(results),
        ["Dataset", "Claim", "Effect", "Interval", "These domains", "New domains"],
        rows,
        heading_columns=1,
    )


def class_accuracy(results: ReportData[StudyResults[Any]]) -> Table:
    recalls = {unit: _recalls(unit) for unit in results.units}
    classes = sorted({name for own in recalls.values() for name in own}, key=natural_order)
    rows: list[list[Entry]] = []
    for unit, own in recalls.items():
        means = own.reindex(columns=classes).groupby(["held_out", "model"], sort=False).mean()
        runs = own.groupby(["held_out", "model"]).size()
        parts = [(d, means.loc[d], runs[d]) for d in unit.held_out if d in means.index]
        if len(parts) > MOST_DOMAINS_SHOWN:
            models, runs = means.groupby("model", sort=False), runs.groupby("model").sum()
            of = f"of {len(parts)} domains"
            parts = [(f"mean {of}", models.mean(), runs), (f"worst {of}", models.min(), runs)]
        for where, by_model, counts in parts:
            for model, shares in by_model.iterrows():
                scores = (Number(100 * share, n=counts[model], ranked=True) for share in shares)
                rows.append([unit.study, unit.setting, where, model, *scores])
    return Table(
        f"Accuracy by class on {results.dataset_title}",
        "The share (%) of each class's examples in a held-out domain that the selected model "
        f"labels rightly, averaged over its runs. Beyond {MOST_DOMAINS_SHOWN} domains, each "
        "class has its mean and its worst over those that have it.",
        ["Study", "Backbone", "Held out", "Model", *classes],
        rows,
        heading_columns=3,
    )


def _recalls(unit: StudyResults[Any]) -> pd.DataFrame:
    """A row for each run and held-out domain, and a column for each class."""
    places, recalls = [], []
    for found in (each for each in unit.predictions() if each.heading):
        hits = np.bincount(found.labels, found.predicted == found.labels)
        sizes = np.bincount(found.labels)
        places.append((found.held_out, found.heading))
        recalls.append({found.classes[c]: hits[c] / sizes[c] for c in np.flatnonzero(sizes)})
    return pd.DataFrame(recalls, pd.MultiIndex.from_tuples(places, names=["held_out", "model"]))


def flagged_runs(results: ReportData[StudyResults[Any]]) -> Table:
    rows: list[list[Entry]] = []
    for unit in results.units:
        for name, own in unit.flags().groupby("name"):
            for flag in sorted({flag for flags in own["flags"] for flag in flags.split()}):
                hit = own[own["flags"].str.contains(flag)]
                counts = [Number(len(hit), form=".0f"), Number(len(own), form=".0f")]
                where = listed(hit.held_out.unique().tolist(), MOST_DOMAINS_SHOWN)
                rows.append([unit.title, unit.study, name, flag.replace("_", " "), *counts, where])
    return Table(
        "Flagged runs",
        "Flagged runs stay in every table. linear_runs.csv, compare_runs.csv and trials.csv "
        "name each of them.",
        ["Dataset", "Study", "Rule or algorithm", "Flag", "Flagged", "Out of", "Held out"],
        rows,
        heading_columns=2,
        notes=[] if rows else ["No run was flagged."],
    )


def data_problems(results: ReportData[StudyResults[Any]]) -> Table:
    rows: list[list[Entry]] = []
    for dataset, notes in results.options.data_notes.items():
        manifests = [Manifest.read(path) for path in results.manifests[dataset]]
        warnings = results.options.data_warnings.get(dataset) or _found_in_download(manifests)
        rows += [[dataset, "warning", warning] for warning in warnings]
        if not all(manifest.verified for manifest in manifests):
            rows.append([dataset, "unverified", "no checksum is known for the download"])
        for manifest in manifests:
            rows += [[dataset, bad.action, f"{bad.id}: {bad.fault}"] for bad in manifest.mended]
        stored = (note for manifest in manifests for note in manifest.notes)
        rows += [[dataset, "note", note] for note in dict.fromkeys([*notes, *stored])]
    return Table(
        "Data problems",
        "What was left out of the data, or is unusual in it.",
        ["Dataset", "Kind", "Detail"],
        rows,
        heading_columns=1,
        notes=[] if rows else ["None were found."],
    )


def _found_in_download(manifests: list[Manifest]) -> list[str]:
    """Planning has not seen its examples, so their copies are looked for here."""
    copies = Copies()
    for manifest in (each for each in manifests if each.settings.fingerprint is None):
        for chunk in read_chunks(manifest.path, IDENTITY_COLUMNS):
            for row in chunk.to_pylist():
                domain = manifest.settings.domain
                copies.add(row["digest"], domain, row["label"], row["id"], row["group"])
    return [*copies.warnings(), *dict.fromkeys(w for each in manifests for w in each.warnings)]
