"""The tables that every study contributes to. `report_items.py` lists them."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dgflow.core.names import join_names, natural_order
from dgflow.core.parquet import read_chunks
from dgflow.data.copies import DuplicateIndex
from dgflow.data.manifest import IDENTITY_COLUMNS
from dgflow.inputs.jobs import Manifest
from dgflow.inputs.published_copies import describe_copy, is_about_domain_size
from dgflow.report.table import Entry, Number, Table
from dgflow.studies.shared.results import AnyReportData, StudyResults
from dgflow.studies.shared.verdicts import CLAIM_COLUMNS, describe_scope, judge_claims

MAX_DOMAINS_SHOWN = 10


def claims(results: AnyReportData) -> pd.DataFrame:
    """List the effect, the intervals and the verdicts of each claim in each unit."""
    return judge_claims(results)[CLAIM_COLUMNS]


def verdicts(results: AnyReportData) -> Table:
    """Tabulate the claims and their verdicts."""
    rows: list[list[Entry]] = []
    for row in judge_claims(results).itertuples():
        rows.append(
            [
                results.title_of(row),
                f"{row.claim}. {row.statement}",
                Number(row.effect, form=".2f"),
                row.note or row.interval,
                row.verdict,
                row.new_domains_verdict,
            ]
        )
    return Table(
        title="Verdicts",
        caption=(
            "Effects on C are in log₂ C, and the others in points. " + describe_scope(results)
        ),
        columns=["Dataset", "Claim", "Effect", "Interval", "These domains", "New domains"],
        rows=rows,
        heading_columns=1,
    )


class _RecallSection(NamedTuple):
    """The rows of the table `class_accuracy` for one held-out domain, or for a summary of many."""

    heading: str
    recalls: pd.DataFrame
    """It has a row for each model, and a column for each class."""
    n_runs: pd.Series
    """The number of runs behind each model's row."""


def class_accuracy(results: AnyReportData) -> Table:
    """Tabulate the recall of each class, for each selected model and held-out domain."""
    recalls_by_unit = {unit: _class_recalls(unit) for unit in results.units}
    class_names = {name for recalls in recalls_by_unit.values() for name in recalls.columns}
    classes = sorted(class_names, key=natural_order)

    rows: list[list[Entry]] = []
    for unit, recalls in recalls_by_unit.items():
        for section in _average_recalls(recalls.reindex(columns=classes), unit.held_out):
            for model, model_recalls in section.recalls.iterrows():
                n_runs = section.n_runs[model]
                scores = [Number(100 * recall, n=n_runs, ranked=True) for recall in model_recalls]
                rows.append([unit.study, unit.setting, section.heading, model, *scores])
    return Table(
        title=f"Accuracy by class on {results.dataset_title}",
        caption=(
            "The share (%) of each class's examples that the selected model labels correctly in "
            "a held-out domain, averaged over seeds. With more than "
            f"{MAX_DOMAINS_SHOWN} held-out domains, the table gives each class's mean and worst "
            "share over the domains that have the class."
        ),
        columns=["Study", "Backbone", "Held out", "Model", *classes],
        rows=rows,
        heading_columns=3,
    )


def _class_recalls(unit: StudyResults[Any]) -> pd.DataFrame:
    """Return a row for each run, indexed by held-out domain and model, and a column per class."""
    keys = []
    rows = []
    for predictions in unit.predictions():
        if not predictions.heading:
            continue
        is_correct = predictions.predicted == predictions.labels
        n_correct = np.bincount(predictions.labels, weights=is_correct)
        n_examples = np.bincount(predictions.labels)
        recalls = {}
        for label in np.flatnonzero(n_examples):
            recalls[predictions.classes[label]] = n_correct[label] / n_examples[label]
        keys.append((predictions.held_out, predictions.heading))
        rows.append(recalls)
    return pd.DataFrame(rows, index=pd.MultiIndex.from_tuples(keys, names=["held_out", "model"]))


def _average_recalls(recalls: pd.DataFrame, held_out: list[str]) -> list[_RecallSection]:
    """Average over runs. Many domains are then summarised by their mean and their worst."""
    means = recalls.groupby(["held_out", "model"], sort=False).mean()
    n_runs = recalls.groupby(["held_out", "model"]).size()
    domains = [domain for domain in held_out if domain in means.index]
    if len(domains) <= MAX_DOMAINS_SHOWN:
        return [_RecallSection(domain, means.loc[domain], n_runs[domain]) for domain in domains]
    by_model = means.groupby("model", sort=False)
    n_runs = n_runs.groupby("model").sum()
    return [
        _RecallSection(f"mean of {len(domains)} domains", by_model.mean(), n_runs),
        _RecallSection(f"worst of {len(domains)} domains", by_model.min(), n_runs),
    ]


def flagged_runs(results: AnyReportData) -> Table:
    """Tabulate how many runs of each algorithm or selection rule have each flag."""
    rows: list[list[Entry]] = []
    for unit in results.units:
        for name, runs in unit.flags().groupby("name"):
            flags = {flag for run_flags in runs["flags"] for flag in run_flags.split()}
            for flag in sorted(flags):
                flagged = runs[runs["flags"].str.contains(flag)]
                rows.append(
                    [
                        unit.title,
                        unit.study,
                        name,
                        flag.replace("_", " "),
                        Number(len(flagged), form=".0f"),
                        Number(len(runs), form=".0f"),
                        join_names(flagged.held_out.unique().tolist(), MAX_DOMAINS_SHOWN),
                    ]
                )
    return Table(
        title="Flagged runs",
        caption=(
            "A run is flagged if there is a reason to distrust it. For example, its training "
            "diverged, or the selected C is at the edge of the grid, so that a better one may lie "
            "beyond. Flagged runs still count in every table."
        ),
        columns=["Dataset", "Study", "Rule or algorithm", "Flag", "Flagged", "Out of", "Held out"],
        rows=rows,
        heading_columns=2,
        caveats=[] if rows else ["No run was flagged."],
        notes=["linear_runs.csv, compare_runs.csv and trials.csv name each run."] if rows else [],
    )


class DataProblem(NamedTuple):
    """Something that was left out of a dataset, or that is unusual in it."""

    dataset: str
    kind: str
    """It is "warning", "unverified", "note", or the action that was taken on a bad example."""
    detail: str


def data_problems(results: AnyReportData) -> Table:
    """Tabulate the problems of every dataset."""
    problems = find_data_problems(results)
    return Table(
        title="Data problems",
        caption="What was left out of the data, or is unusual in it.",
        columns=["Dataset", "Kind", "Detail"],
        rows=problems,
        heading_columns=1,
        caveats=[] if problems else ["None were found."],
    )


def find_data_problems(results: AnyReportData) -> list[DataProblem]:
    """Return the problems that planning found, and those that the manifests record."""
    problems = []
    for dataset, planning_notes in results.options.data_notes.items():
        manifests = [Manifest.read(path) for path in results.manifests[dataset]]
        warnings = results.options.data_warnings.get(dataset) or _download_warnings(manifests)
        if copy := describe_copy(manifests, results.options.published_totals.get(dataset, [])):
            problems.append(DataProblem(dataset, "note", copy))
            # The download may have been checked before the config listed this copy.
            warnings = [warning for warning in warnings if not is_about_domain_size(warning)]
        problems += [DataProblem(dataset, "warning", warning) for warning in warnings]

        if not all(manifest.verified for manifest in manifests):
            detail = "no checksum is known for the download"
            problems.append(DataProblem(dataset, "unverified", detail))

        notes = list(planning_notes)
        for manifest in manifests:
            notes += manifest.notes
            for example in manifest.mended:
                detail = f"{example.id}: {example.fault}"
                problems.append(DataProblem(dataset, example.action, detail))
        problems += [DataProblem(dataset, "note", note) for note in dict.fromkeys(notes)]
    return problems


def _download_warnings(manifests: list[Manifest]) -> list[str]:
    """Return the warnings about a downloaded dataset.

    Planning looks for duplicates in a user's own data. It cannot see the examples of a download,
    so their duplicates are looked for here.
    """
    copies = DuplicateIndex()
    for manifest in manifests:
        # Only data that planning has seen has a fingerprint.
        if manifest.settings.fingerprint is not None:
            continue
        domain = manifest.settings.domain
        for chunk in read_chunks(manifest.path, IDENTITY_COLUMNS):
            for row in chunk.to_pylist():
                copies.add(row["digest"], domain, row["label"], row["id"], row["group"])
    stored_warnings = [warning for manifest in manifests for warning in manifest.warnings]
    return [*copies.warnings(), *dict.fromkeys(stored_warnings)]
