"""The listings and tables of the study `linear`."""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import median_low

import numpy as np
import pandas as pd

from dgflow.report.table import Entry, Number, Table
from dgflow.studies.linear import published
from dgflow.studies.linear.results import SCORE_CURVES, LinearResults
from dgflow.studies.shared.results import ReportData
from dgflow.studies.shared.scales import ScoreScale
from dgflow.studies.shared.summaries import (
    ORACLE_NOTE,
    by_domain,
    published_row,
    rule_name,
)
from dgflow.theory.complexity_bounds import svc_gap_bound

SHORT_TITLES = {"accuracy": "acc.", "mae": "MAE"}

BOUND_COLUMNS = [
    "Training risk",
    "2R(mn)",
    "2R(n)",
    "Sampling (mn)",
    "Sampling (n)",
    "Bound",
    "Measured gap",
]


def linear_runs(results: ReportData[LinearResults]) -> pd.DataFrame:
    """List the C that each rule selects in each run, and its held-out accuracy or MAE."""

    def name_the_metric(unit: LinearResults) -> pd.DataFrame:
        return unit.selections().rename(columns={"score": unit.scale.metric.name})

    return results.concat_frames(name_the_metric)


def linear_paths(results: ReportData[LinearResults]) -> pd.DataFrame:
    """List the scores of each run at every value of C.

    Accuracies are in columns such as `novel`, and errors in others such as `novel_mae`.
    """

    def name_the_metric(unit: LinearResults) -> pd.DataFrame:
        metric = unit.scale.metric
        if not metric.is_in_label_units:
            return unit.curves()
        new_names = {curve: f"{curve}_{metric.name}" for curve in SCORE_CURVES}
        curves = unit.curves().drop(columns=["source_ramp", "target_ramp"])
        return curves.rename(columns=new_names)

    return results.concat_frames(name_the_metric)


def linear_selection(results: ReportData[LinearResults]) -> Table:
    """Make the complexity paper's Table 1: each rule's score and choice of C, by dataset.

    If the datasets are of both tasks, accuracy and MAE have columns of their own.
    """
    rules = sorted({rule for unit in results.units for rule in unit.settings.selection})
    metrics = sorted({unit.scale.metric.name for unit in results.units})
    columns = ["Dataset", "Backbone"]
    for rule in rules:
        name = rule_name(rule).capitalize()
        columns += [f"{name} {SHORT_TITLES[metric]}" for metric in metrics]
        columns.append(f"{name} ln C")

    rows = []
    for unit in results.units:
        selections = unit.selections()
        row: list[Entry] = [unit.dataset, unit.setting]
        for rule in rules:
            score, ln_c = score_and_log_c(selections[selections.selection == rule], unit.scale)
            score = replace(score, ranked=rule != "oracle")
            for metric in metrics:
                row.append(score if metric == unit.scale.metric.name else Number(math.nan))
            row.append(ln_c)
        rows.append(row)

    labels = " or ".join(sorted({unit.scale.label for unit in results.units}, key=str.lower))
    notes = [ORACLE_NOTE] if "oracle" in rules else []
    if "mae" in metrics:
        notes.append("Each MAE is in the units of its own dataset's label.")
    return Table(
        title="Choosing C for a linear model",
        caption=(
            f"Held-out {labels}, averaged over domains. ln C is the mean over domains of the log "
            "of the median choice over seeds, ± its sample s.d."
        ),
        columns=columns,
        rows=rows,
        notes=notes,
        ranks_across=True,
    )


def score_and_log_c(runs: pd.DataFrame, scale: ScoreScale) -> tuple[Number, Number]:
    """Summarise one rule's selections as the paper's Table 1 does.

    Returns
    -------
    score : Number
        The held-out score, averaged over seeds and then over domains.
    ln_c : Number
        The natural log of each domain's median C over seeds, as a mean ± its sample standard
        deviation over the domains.
    """
    mean_score = runs.groupby("held_out").score.mean().mean()
    c = 2.0 ** runs.log2_c.astype(float)
    ln_c = np.log(c.groupby(runs.held_out).median())
    return (
        scale.number(mean_score, n=len(runs)),
        Number(ln_c.mean(), ln_c.std(), n=len(runs), form=".2f"),
    )


def linear_by_domain(results: ReportData[LinearResults]) -> Table:
    """Make the complexity paper's Tables 2 to 7: the score and C on each held-out domain."""
    domains = results.held_out
    # The rows for C have nothing in the columns Average, S.d. and Worst.
    blanks = ["", "", ""]
    rows: list[list[Entry]] = []
    # Readers are shown only log₂ C. The CSV file also has C itself, because programs read it.
    c_rows: list[list[Entry]] = []
    for unit in results.units:
        for rule, runs in unit.selections().groupby("selection"):
            *scores, average, worst = by_domain(runs, "score", unit, domains, spread=None)
            deviation = float(np.std([score.value for score in scores if score.n]))
            entries = [*scores, average, Number(deviation, form=average.form), worst]
            if rule == "oracle":
                entries = _exclude_from_ranking(entries)

            medians = runs.groupby("held_out").log2_c.agg(median_low).reindex(domains)
            log2_c_entries = []
            c_entries = []
            for log2_c, score in zip(medians, scores, strict=True):
                log2_c_entries.append(Number(log2_c, n=score.n, form=".0f"))
                c_entries.append(Number(2.0**log2_c, n=score.n, form=".4g"))

            heading = [unit.setting, rule_name(rule)]
            rows.append([*heading, unit.scale.metric.title, *entries])
            rows.append([*heading, "log₂ C", *log2_c_entries, *blanks])
            c_rows.append([*heading, "C", *c_entries, *blanks])
    return Table(
        title=f"{results.units[0].model_title} on {results.dataset_title}, by held-out domain",
        caption=(
            f"Mean {results.scale.label} and median log₂ C over seeds; of two middle values, the "
            f"smaller. S.d. is the population s.d. of {results.scale.metric.title} over the "
            "domains."
        ),
        columns=["Backbone", "Selection", "Score", *domains, "Average", "S.d.", "Worst"],
        rows=rows,
        heading_columns=1,
        csv_only_rows=c_rows,
    )


def linear_published(results: ReportData[LinearResults]) -> Table:
    """Tabulate dgflow's results beside those of the complexity paper, for one dataset."""
    rows: list[list[Entry]] = []
    for rule in ("domain_wise", "instance_wise"):
        rows += _dgflow_rows(results, rule)
        rows += _paper_rows(results, rule)

    backbones = {unit.backbone for unit in results.units}
    paper_backbones = {
        backbone for dataset, backbone, _ in published.ACCURACIES if dataset == results.dataset
    }
    other_backbones = ", ".join(sorted(backbones - paper_backbones))
    notes = []
    if other_backbones:
        notes = [f"The paper did not use {other_backbones}, so those rows are not like for like."]
    return Table(
        title=f"Linear SVC on {results.dataset_title}, beside the paper",
        caption="Accuracy (%) on the held-out domain. The paper's average is over all domains.",
        columns=["Selection", "Source", "Backbone", *results.held_out, "Average", "ln C"],
        rows=rows,
        heading_columns=1,
        notes=notes,
    )


def _dgflow_rows(results: ReportData[LinearResults], rule: str) -> list[list[Entry]]:
    """Return a row of the table `linear_published` for each unit that ran this rule."""
    rows: list[list[Entry]] = []
    for unit in results.units:
        selections = unit.selections()
        runs = selections[selections.selection == rule]
        if runs.empty:
            continue
        *scores, _worst = by_domain(runs, "score", unit, results.held_out, spread=None)
        scores = _exclude_from_ranking(scores)
        _, ln_c = score_and_log_c(runs, unit.scale)
        mean_ln_c = Number(ln_c.value, form=".2f")
        rows.append([rule_name(rule), "dgflow", unit.setting, *scores, mean_ln_c])
    return rows


def _paper_rows(results: ReportData[LinearResults], rule: str) -> list[list[Entry]]:
    """Return a row of the table `linear_published` for each backbone that the paper used."""
    rows: list[list[Entry]] = []
    for (dataset, backbone, paper_rule), result in published.ACCURACIES.items():
        if dataset != results.dataset or paper_rule != rule:
            continue
        scores = published_row(published.DOMAINS[dataset], result.accuracies, results.held_out)
        average = Number(result.average)
        mean_ln_c = Number(result.mean_ln_c, form=".2f")
        rows.append([rule_name(rule), "paper", backbone, *scores, average, mean_ln_c])
    return rows


def linear_bound(results: ReportData[LinearResults]) -> Table:
    """Tabulate the bound of the complexity paper's Theorem 1 at every C, and the measured gap."""
    rows: list[list[Entry]] = []
    n_vacuous = 0
    for unit in results.units:
        for c_index, log2_c in enumerate(unit.settings.log2_c):
            means = _average_bound(unit, c_index)
            is_vacuous = means["Training risk"] + means["Bound"] >= 1
            if is_vacuous:
                n_vacuous += 1
            row: list[Entry] = [unit.setting, Number(log2_c, form=".0f")]
            row += [Number(mean, n=len(unit.runs), form=".3f") for mean in means.values()]
            row.append("yes" if is_vacuous else "no")
            rows.append(row)

    title = f"The bound on the gap for {results.dataset_title}"
    if n_vacuous == len(rows):
        title += " (vacuous)"
        note = "The bound is vacuous at every C."
    else:
        note = f"The bound is vacuous in {n_vacuous} of {len(rows)} rows."
    return Table(
        title=title,
        caption=(
            "Ramp loss of the one-vs-rest problems, averaged over runs, with n source domains of "
            "at least m examples. The bound is the sum of the four terms before it. It is vacuous "
            "where, added to the training risk, it reaches 1, which no risk exceeds."
        ),
        columns=["Backbone", "log₂ C", *BOUND_COLUMNS, "Vacuous"],
        rows=rows,
        heading_columns=1,
        notes=[note],
    )


def _average_bound(unit: LinearResults, c_index: int) -> dict[str, float]:
    """Return the value of each of the `BOUND_COLUMNS` at one C, averaged over the unit's runs."""
    c = 2.0 ** unit.settings.log2_c[c_index]
    values_by_run = []
    for run in unit.runs:
        assert run.radius is not None and run.curves.source_ramp and run.curves.target_ramp
        n_sources = len(run.source_sizes)
        smallest_size = min(run.source_sizes)
        terms = svc_gap_bound(c, run.radius, n_sources, smallest_size, unit.settings.delta)
        training_risk = run.curves.source_ramp[c_index]
        measured_gap = run.curves.target_ramp[c_index] - training_risk
        values_by_run.append([training_risk, *terms, terms.total, measured_gap])
    means = np.mean(values_by_run, axis=0).tolist()
    return dict(zip(BOUND_COLUMNS, means, strict=True))


def linear_samples(results: ReportData[LinearResults]) -> Table:
    """Tabulate the numbers that the figure `linear_domain_counts` plots."""
    rows: list[list[Entry]] = []
    n_unconverged = 0
    for unit in results.units:
        groups = unit.sample_means().groupby(["examples", "domains"])
        for (n_examples, n_domains), seeds in groups:
            rows.append(
                [
                    unit.setting,
                    Number(n_examples, form=".0f"),
                    Number(n_domains, form=".0f"),
                    unit.scale.mean(seeds.score),
                    Number(seeds.best_log2_c.mean(), seeds.best_log2_c.sem(), n=len(seeds)),
                ]
            )
        n_unconverged += sum(not converged for converged in unit.samples.converged)
    notes = []
    if n_unconverged:
        notes = [f"In {n_unconverged:,} fits the solver stopped short at some C."]
    return Table(
        title=f"More domains or more examples, on {results.dataset_title}",
        caption=(
            f"Held-out {results.scale.label} at the C that is best on average, and the mean of "
            "each held-out domain's best log₂ C; ± the standard error over seeds. Both look at the "
            "held-out domains."
        ),
        columns=[
            "Backbone",
            "Examples",
            "Source domains",
            results.scale.metric.heading,
            "Best log₂ C",
        ],
        rows=rows,
        heading_columns=1,
        notes=notes,
    )


def _exclude_from_ranking(numbers: Sequence[Number]) -> list[Number]:
    """Return copies of the numbers that the table will never mark as the best."""
    return [replace(number, ranked=False) for number in numbers]
