"""The listings and tables of the study `linear`."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import median_low

import numpy as np
import pandas as pd

from dgflow.report.table import Entry, Number, Table
from dgflow.studies.linear import published
from dgflow.studies.linear.results import LinearResults
from dgflow.studies.shared.results import ReportData
from dgflow.studies.shared.summaries import (
    ORACLE_NOTE,
    by_domain,
    published_row,
    rule_name,
)
from dgflow.theory.complexity_bounds import svc_gap_bound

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
    """List the C that each rule selects in each run, and its held-out accuracy."""
    return results.concat_frames(LinearResults.selections)


def linear_paths(results: ReportData[LinearResults]) -> pd.DataFrame:
    """List the scores of each run at every value of C."""
    return results.concat_frames(LinearResults.curves)


def linear_selection(results: ReportData[LinearResults]) -> Table:
    """Make the complexity paper's Table 1: each rule's accuracy and choice of C, by dataset."""
    rules = sorted({rule for unit in results.units for rule in unit.settings.selection})
    columns = ["Dataset", "Backbone"]
    for rule in rules:
        name = rule_name(rule).capitalize()
        columns += [f"{name} acc.", f"{name} ln C"]

    rows = []
    for unit in results.units:
        selections = unit.selections()
        row: list[Entry] = [unit.dataset, unit.setting]
        for rule in rules:
            scores: Sequence[Number] = accuracy_and_log_c(selections[selections.selection == rule])
            if rule == "oracle":
                scores = _exclude_from_ranking(scores)
            row += scores
        rows.append(row)
    return Table(
        title="Choosing C for a linear SVC",
        caption=(
            "Accuracy (%) on the held-out domain, averaged over domains. ln C is the mean over "
            "domains of the log of the median choice over seeds, ± its sample s.d."
        ),
        columns=columns,
        rows=rows,
        notes=[ORACLE_NOTE] if "oracle" in rules else [],
        ranks_across=True,
    )


def accuracy_and_log_c(runs: pd.DataFrame) -> tuple[Number, Number]:
    """Summarise one rule's selections as the paper's Table 1 does.

    Returns
    -------
    accuracy : Number
        The held-out accuracy in percent, averaged over seeds and then over domains.
    ln_c : Number
        The natural log of each domain's median C over seeds, as a mean ± its sample standard
        deviation over the domains.
    """
    mean_accuracy = runs.groupby("held_out").accuracy.mean().mean()
    c = 2.0 ** runs.log2_c.astype(float)
    ln_c = np.log(c.groupby(runs.held_out).median())
    return (
        Number(100 * mean_accuracy, n=len(runs), ranked=True),
        Number(ln_c.mean(), ln_c.std(), n=len(runs), form=".2f"),
    )


def linear_by_domain(results: ReportData[LinearResults]) -> Table:
    """Make the complexity paper's Tables 2 to 7: accuracy and C on each held-out domain."""
    domains = results.held_out
    # The rows for C have nothing in the columns Average, S.d. and Worst.
    blanks = ["", "", ""]
    rows: list[list[Entry]] = []
    # Readers are shown only log₂ C. The CSV file also has C itself, because programs read it.
    c_rows: list[list[Entry]] = []
    for unit in results.units:
        for rule, runs in unit.selections().groupby("selection"):
            *scores, average, worst = by_domain(runs, "accuracy", unit, domains, spread=None)
            deviation = Number(float(np.std([score.value for score in scores if score.n])))
            accuracies = [*scores, average, deviation, worst]
            if rule == "oracle":
                accuracies = _exclude_from_ranking(accuracies)

            medians = runs.groupby("held_out").log2_c.agg(median_low).reindex(domains)
            log2_c_entries = []
            c_entries = []
            for log2_c, score in zip(medians, scores, strict=True):
                log2_c_entries.append(Number(log2_c, n=score.n, form=".0f"))
                c_entries.append(Number(2.0**log2_c, n=score.n, form=".4g"))

            heading = [unit.setting, rule_name(rule)]
            rows.append([*heading, "accuracy", *accuracies])
            rows.append([*heading, "log₂ C", *log2_c_entries, *blanks])
            c_rows.append([*heading, "C", *c_entries, *blanks])
    return Table(
        title=f"Linear SVC on {results.dataset_title}, by held-out domain",
        caption=(
            "Mean accuracy (%) and median log₂ C over seeds; of two middle values, the smaller. "
            "S.d. is the population s.d. of accuracy over the domains."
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
        *scores, _worst = by_domain(runs, "accuracy", unit, results.held_out, spread=None)
        scores = _exclude_from_ranking(scores)
        _, ln_c = accuracy_and_log_c(runs)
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
                    unit.scale.mean(seeds.accuracy),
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
            "Held-out accuracy (%) at the C that is best on average, and the mean of each held-out "
            "domain's best log₂ C; ± the standard error over seeds. Both look at the held-out "
            "domains."
        ),
        columns=["Backbone", "Examples", "Source domains", "Accuracy", "Best log₂ C"],
        rows=rows,
        heading_columns=1,
        notes=notes,
    )


def _exclude_from_ranking(numbers: Sequence[Number]) -> list[Number]:
    """Return copies of the numbers that the table will never mark as the best."""
    return [replace(number, ranked=False) for number in numbers]
