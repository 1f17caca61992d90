"""The listings and tables of the study `linear`."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import median_low

import numpy as np
import pandas as pd

from dgflow.report.table import Entry, Number, Table
from dgflow.studies.linear.results import SCORE_CURVES, LinearResults
from dgflow.studies.shared.results import ReportData
from dgflow.studies.shared.scales import ScoreScale
from dgflow.studies.shared.summaries import (
    BLANK,
    ORACLE_NOTE,
    coverage_notes,
    rule_name,
    summarise_domains,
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
    columns = ["Dataset", "Backbone", "Domains"]
    for rule in rules:
        name = rule_name(rule).capitalize()
        columns += [f"{name} {SHORT_TITLES[metric]}" for metric in metrics]
        columns.append(f"{name} ln C")

    rows = []
    for unit in results.units:
        selections = unit.selections()
        held_out = f"{selections.held_out.nunique()} of {len(unit.domains)}"
        row: list[Entry] = [unit.dataset, unit.setting, held_out]
        for rule in rules:
            score, ln_c = score_and_log_c(selections[selections.selection == rule], unit.scale)
            score = replace(score, ranked=rule != "oracle")
            for metric in metrics:
                row.append(score if metric == unit.scale.metric.name else BLANK)
            row.append(ln_c)
        rows.append(row)

    labels = " or ".join(sorted({unit.scale.label for unit in results.units}, key=str.lower))
    caveats = [ORACLE_NOTE] if "oracle" in rules else []
    if "mae" in metrics:
        caveats.append("Each MAE is in the units of its own dataset's label.")
    return Table(
        title="Domain-wise against instance-wise selection of C",
        caption=(
            f"The held-out {labels} with each rule for selecting C, averaged over seeds and "
            "held-out domains. The column Domains says how many domains were held out. ln C is the "
            "natural logarithm of the selected C, as in the paper, and so 0.69 times log₂ C. Lower "
            "means stronger regularisation. It is taken from each domain's median C over seeds, "
            "and shown as the mean ± standard deviation over the domains."
        ),
        columns=columns,
        rows=rows,
        caveats=caveats,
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
            scores = summarise_domains(runs, "score", unit, domains, spread=None)
            entries = [*scores.by_domain, scores.average, scores.deviation, scores.worst]
            if rule == "oracle":
                entries = [replace(entry, ranked=False) for entry in entries]

            log2_c_entries = median_log2_c(runs, domains)
            c_entries = [
                replace(entry, value=2.0**entry.value, form=".4g") for entry in log2_c_entries
            ]

            heading = [unit.setting, rule_name(rule)]
            rows.append([*heading, unit.scale.metric.title, *entries])
            rows.append([*heading, "log₂ C", *log2_c_entries, *blanks])
            c_rows.append([*heading, "C", *c_entries, *blanks])

    caveats = coverage_notes(results)
    if any("oracle" in unit.settings.selection for unit in results.units):
        caveats.append(ORACLE_NOTE)
    return Table(
        title=f"{results.units[0].model_title} on {results.dataset_title}, by held-out domain",
        caption=(
            f"Each selection rule has two rows: its {results.scale.label} when each domain is held "
            "out, averaged over seeds, and the median log₂ C that it selected. The last three "
            "columns are the average, the standard deviation and the worst score over the domains."
        ),
        columns=["Backbone", "Selection", "Score", *domains, "Average", "S.d.", "Worst"],
        rows=rows,
        heading_columns=1,
        caveats=caveats,
        csv_only_rows=c_rows,
    )


def median_log2_c(runs: pd.DataFrame, domains: Sequence[str]) -> list[Number]:
    """Return each domain's median log₂ C over seeds. Of two middle values, it is the smaller."""
    choices = runs.groupby("held_out").log2_c
    medians = choices.agg(median_low).reindex(domains)
    n_seeds = choices.size().reindex(domains, fill_value=0)
    return [Number(medians[domain], n=n_seeds[domain], form=".0f") for domain in domains]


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

    if n_vacuous == len(rows):
        finding = "The bound is vacuous at every C: it is true, but too large to say anything."
    else:
        finding = f"The bound is vacuous, or too large to say anything, in {n_vacuous} of the rows."
    return Table(
        title=f"The bound on the generalisation gap for {results.dataset_title}",
        caption=(
            "The gap is the risk (mean loss) on a new domain minus the training risk. The loss is "
            "the ramp loss, a hinge loss capped at 1, of each class against the rest. The bound is "
            "the sum of two terms for the model's Rademacher complexity R, and two sampling terms, "
            "which allow for chance. One of each falls with the number of examples (mn), and the "
            "other with the number of source domains (n). The bound is vacuous if, added to the "
            "training risk, it reaches 1, since no risk exceeds 1. All values are averaged over "
            "seeds and held-out domains."
        ),
        columns=["Backbone", "log₂ C", *BOUND_COLUMNS, "Vacuous"],
        rows=rows,
        heading_columns=1,
        findings=[finding],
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
        notes = [f"In {n_unconverged:,} fits, the solver did not converge at every C."]
    return Table(
        title=f"More domains or more examples, on {results.dataset_title}",
        caption=(
            f"The held-out {results.scale.label} when a fixed number of training examples is "
            "shared between more and more source domains. It is taken at the C that is best on "
            "average, and the last column is the mean of each held-out domain's own best log₂ C. "
            "Both choices look at the held-out domains, so the scores are optimistic. Values are "
            "means over seeds, ± their standard error."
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
