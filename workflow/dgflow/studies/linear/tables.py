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
    percent,
    published_row,
    rule_name,
)
from dgflow.theory.complexity_bounds import svc_gap_bound


def linear_runs(results: ReportData[LinearResults]) -> pd.DataFrame:
    return results.joined(LinearResults.selections)


def linear_paths(results: ReportData[LinearResults]) -> pd.DataFrame:
    return results.joined(LinearResults.curves)


def linear_selection(results: ReportData[LinearResults]) -> Table:
    """The complexity paper's Table 1."""
    rules = sorted({rule for unit in results.units for rule in unit.settings.selection})
    rows: list[list[Entry]] = []
    for unit in results.units:
        runs = unit.selections()
        pairs = (
            _ranked(accuracy_and_log_c(runs[runs.selection == rule]), rule != "oracle")
            for rule in rules
        )
        rows.append([unit.dataset, unit.setting, *(entry for pair in pairs for entry in pair)])
    scores = [f"{rule_name(rule).capitalize()} {s}" for rule in rules for s in ("acc.", "ln C")]
    return Table(
        "Choosing C for a linear SVC",
        "Accuracy (%) on the held-out domain, averaged over domains. ln C is the mean over domains "
        "of the log of the median choice over seeds, ± its sample s.d.",
        ["Dataset", "Backbone", *scores],
        rows,
        notes=[ORACLE_NOTE] if "oracle" in rules else [],
        ranks_across=True,
    )


def linear_by_domain(results: ReportData[LinearResults]) -> Table:
    """The complexity paper's Tables 2 to 7."""
    domains = results.held_out
    rows: list[list[Entry]] = []
    # Programs read these rows of the CSV, and readers are shown one scale of C.
    plain_cs: list[list[Entry]] = []
    for unit in results.units:
        for rule, chosen in unit.selections().groupby("selection"):
            *scores, average, worst = by_domain(chosen, "accuracy", unit, domains, spread=None)
            deviation = Number(float(np.std([entry.value for entry in scores if entry.n])))
            lower = chosen.groupby("held_out").log2_c.agg(median_low).reindex(domains)
            cs = [Number(c, n=s.n, form=".0f") for c, s in zip(lower, scores, strict=True)]
            accuracies = _ranked([*scores, average, deviation, worst], rule != "oracle")
            rows.append([unit.setting, rule_name(rule), "accuracy", *accuracies])
            rows.append([unit.setting, rule_name(rule), "log₂ C", *cs, "", "", ""])
            powers = (replace(c, value=2.0**c.value, form=".4g") for c in cs)
            plain_cs.append([unit.setting, rule_name(rule), "C", *powers, "", "", ""])
    return Table(
        f"Linear SVC on {results.dataset_title}, by held-out domain",
        "Mean accuracy (%) and median log₂ C over seeds; of two middle values, the smaller. "
        "S.d. is the population s.d. of accuracy over the domains.",
        ["Backbone", "Selection", "Score", *domains, "Average", "S.d.", "Worst"],
        rows,
        heading_columns=1,
        csv_only_rows=plain_cs,
    )


def linear_published(results: ReportData[LinearResults]) -> Table:
    dataset, domains = results.dataset, results.held_out
    theirs = {key[1:]: row for key, row in published.ACCURACIES.items() if key[0] == dataset}
    rows: list[list[Entry]] = []
    for rule in ("domain_wise", "instance_wise"):
        for unit in results.units:
            if len(chosen := unit.selections().query("selection == @rule")):
                scores = _ranked(by_domain(chosen, "accuracy", unit, domains, None)[:-1], False)
                log_c = Number(accuracy_and_log_c(chosen)[1].value, form=".2f")
                rows.append([rule_name(rule), "dgflow", unit.setting, *scores, log_c])
        for (backbone, selection), (accuracies, average, mean_log_c) in theirs.items():
            if selection == rule:
                scores = published_row(published.DOMAINS[dataset], accuracies, domains)
                scores += [Number(average), Number(mean_log_c, form=".2f")]
                rows.append([rule_name(rule), "paper", backbone, *scores])
    others = ", ".join(sorted({c.backbone for c in results.units} - {name for name, _ in theirs}))
    unlike = f"The paper did not use {others}, so those rows are not like for like."
    return Table(
        f"Linear SVC on {results.dataset_title}, beside the paper",
        "Accuracy (%) on the held-out domain. The paper's average is over all domains.",
        ["Selection", "Source", "Backbone", *domains, "Average", "ln C"],
        rows,
        heading_columns=1,
        notes=[unlike] if others else [],
    )


def linear_bound(results: ReportData[LinearResults]) -> Table:
    """The complexity paper's Theorem 1 along the path of C, beside the measured gap."""
    rows: list[list[Entry]] = []
    for unit in results.units:
        for index, log2_c in enumerate(unit.settings.log2_c):
            each_run = []
            for run in unit.runs:
                shape = len(run.source_sizes), min(run.source_sizes)
                terms = svc_gap_bound(2.0**log2_c, run.radius, *shape, unit.settings.delta)
                source, target = run.curves.source_ramp[index], run.curves.target_ramp[index]
                each_run.append([source, *terms, terms.total, target - source])
            means = np.mean(each_run, axis=0).tolist()
            numbers = [Number(mean, n=len(each_run), form=".3f") for mean in means]
            vacuous = "yes" if means[0] + means[-2] >= 1 else "no"
            rows.append([unit.setting, Number(log2_c, form=".0f"), *numbers, vacuous])
    count = sum(row[-1] == "yes" for row in rows)
    where = "at every C" if count == len(rows) else f"in {count} of {len(rows)} rows"
    summands = ["2R(mn)", "2R(n)", "Sampling (mn)", "Sampling (n)"]
    return Table(
        f"The bound on the gap for {results.dataset_title}" + " (vacuous)" * (count == len(rows)),
        "Ramp loss of the one-vs-rest problems, averaged over runs, with n source domains of at "
        "least m examples. The bound is the sum of the four terms before it. It is vacuous where, "
        "added to the training risk, it reaches 1, which no risk exceeds.",
        ["Backbone", "log₂ C", "Training risk", *summands, "Bound", "Measured gap", "Vacuous"],
        rows,
        heading_columns=1,
        notes=[f"The bound is vacuous {where}."],
    )


def linear_samples(results: ReportData[LinearResults]) -> Table:
    """The numbers of the figure `linear_domain_counts`."""
    rows: list[list[Entry]] = []
    for unit in results.units:
        for shape, own in unit.sample_means().groupby(["examples", "domains"]):
            best_c = Number(own.best_log2_c.mean(), own.best_log2_c.sem(), len(own))
            sizes = (Number(count, form=".0f") for count in shape)
            rows.append([unit.setting, *sizes, percent(own.accuracy), best_c])
    short = sum(int((~unit.samples.converged.astype(bool)).sum()) for unit in results.units)
    return Table(
        f"More domains or more examples, on {results.dataset_title}",
        "Held-out accuracy (%) at the C that is best on average, and the mean of each held-out "
        "domain's best log₂ C; ± the standard error over seeds. Both look at the held-out domains.",
        ["Backbone", "Examples", "Source domains", "Accuracy", "Best log₂ C"],
        rows,
        heading_columns=1,
        notes=[f"In {short:,} fits the solver stopped short at some C."] if short else [],
    )


def _ranked(numbers: Sequence[Number], competes: bool) -> list[Number]:
    return [replace(number, ranked=number.ranked and competes) for number in numbers]


def median_c(chosen: pd.DataFrame) -> pd.Series:
    """By held-out domain, over seeds."""
    return (2.0 ** chosen.log2_c.astype(float)).groupby(chosen.held_out).median()


def accuracy_and_log_c(chosen: pd.DataFrame) -> list[Number]:
    """A pair of Table 1: mean accuracy, and mean ln of the domains' median C ± its sample s.d."""
    domains, log_c = chosen.groupby("held_out"), np.log(median_c(chosen))
    return [
        Number(100 * domains.accuracy.mean().mean(), n=len(chosen), ranked=True),
        Number(log_c.mean(), log_c.std(), len(chosen), ".2f"),
    ]
