import math
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from dgflow.core.names import listed
from dgflow.evaluation.calibration import BINS
from dgflow.evaluation.metrics import METRICS, in_words
from dgflow.report.table import MISSING, Entry, Number, Table
from dgflow.studies.compare.leaderboard import COLUMNS, Leaderboard
from dgflow.studies.compare.left_out import LeftOut, mean_of, recalls_in
from dgflow.studies.compare.results import CompareResults
from dgflow.studies.shared.results import ReportData
from dgflow.studies.shared.summaries import percent


def compare_runs(results: ReportData[CompareResults]) -> pd.DataFrame:
    return results.joined(lambda unit: unit.scores)


def leaderboard(results: ReportData[CompareResults]) -> pd.DataFrame:
    boards = [standings.board for standings in Leaderboard.of(results)]
    return pd.concat(boards) if boards else pd.DataFrame(columns=COLUMNS)


def leaderboard_for_print(results: ReportData[CompareResults]) -> Table:
    table = leaderboard_of(list(Leaderboard.of(results)))
    return replace(table, title=f"Leaderboard on {results.dataset_title}")


def leaderboard_of(comparisons: Sequence[Leaderboard]) -> Table:
    rows: list[list[Entry]] = []
    notes, has_failures = [], any(standings.board.failed_runs.any() for standings in comparisons)
    for standings in comparisons:
        heading = _heading(standings) + f", against {standings.shown(standings.baseline)}"
        for row in standings.board.astype({"seeds_needed": float}).itertuples():
            scores = (
                Number(100 * x, n=row.seeds, ranked=True) for x in (row.score, row.worst_domain)
            )
            gain = Number(100 * row.difference, form="+.1f")
            rows.append([
                heading, standings.name(row.Index) + " *" * row.recommended, *scores,
                "baseline" if row.method == row.baseline else gain,
                _interval(row.low, row.high),
                "<0.001" if row.p_value < 0.001 else Number(row.p_value, form=".3f"),
                _interval(row.new_domains_low, row.new_domains_high),
                Number(row.seeds_needed, form=".0f"),
                *[f"{row.failed_runs} of {row.runs}"] * has_failures,
            ])  # fmt: skip
        if undefined := [d for d in standings.units[0].held_out if d not in standings.domains]:
            notes.append(f"Left out, as AUROC needs two classes: {listed(undefined)}.")
    margins = listed(sorted({f"{100 * standings.margin:g}" for standings in comparisons}))
    return Table(
        "Leaderboard",
        "Means (%) over seeds and test domains; * marks the recommendation. The difference is from "
        "the baseline on the same backbone, paired by seed. Its 95% interval covers other seeds on "
        "these domains, and p is adjusted by Holm's method. The interval for new domains also "
        "counts how domains differ. Seeds needed is how many would find a difference of "
        f"the margin ({margins}, in points) four times in five."
        + " Failed runs count every trial, selected or not." * has_failures,
        [
            "Comparison", "Candidate", "Score", "Worst domain", "Difference", "95% interval", "p",
            "New domains", "Seeds needed", *["Failed runs"] * has_failures,
        ],
        rows,
        heading_columns=1,
        notes=notes,
    )  # fmt: skip


def compare_by_domain(results: ReportData[CompareResults]) -> Table:
    rows: list[list[Entry]] = []
    for standings in Leaderboard.of(results):
        spread = standings.settings.spread
        for index in standings.ranking:
            grid = pd.DataFrame(standings.scores[index], columns=standings.domains)
            columns = [grid.get(domain, pd.Series(dtype=float)) for domain in results.held_out]
            columns += [grid.mean(axis=1), grid[grid.mean().idxmin()]]
            candidate = standings.candidates[index]
            names = _heading(standings), candidate.unit.backbone, candidate.method
            rows.append([*names, *(percent(column, spread) for column in columns)])
    return Table(
        f"Candidates on {results.dataset_title}, by test domain",
        "The mean (%) over seeds, ± its standard error. A domain that several splits test has "
        "their mean, and compare_runs.csv has each.",
        ["Comparison", "Backbone", "Method", *results.held_out, "Average", "Worst"],
        rows,
        heading_columns=1,
    )


def compare_metrics(results: ReportData[CompareResults]) -> Table:
    rows: list[list[Entry]] = []
    for standings in Leaderboard.of(results):
        heading = ", ".join(filter(None, [standings.heading, f"chosen by {standings.metric_name}"]))
        for candidate in (standings.candidates[index] for index in standings.ranking):
            runs = candidate.unit.scores
            own = runs[(runs.method == candidate.method) & runs.seed.isin(standings.seeds)]
            by_seed = own.groupby(["seed", "held_out"])[list(METRICS)].mean().groupby("seed").mean()
            scores = (percent(by_seed[name], standings.settings.spread) for name in METRICS)
            rows.append([heading, candidate.unit.backbone, candidate.method, *scores])
    words = map(in_words, METRICS)
    return Table(
        f"Candidates on {results.dataset_title}, by every metric",
        "The mean (%) over test domains and seeds, ± its standard error over seeds. Each domain's "
        "score averages over the classes that it has.",
        ["Comparison", "Backbone", "Method", *(word[0].upper() + word[1:] for word in words)],
        rows,
        heading_columns=1,
    )


def model_confusions(results: ReportData[CompareResults]) -> pd.DataFrame:
    frames = {}
    for left_out in map(LeftOut, Leaderboard.of(results)):
        candidate = left_out.candidate
        frames[candidate.unit.names] = left_out.confusions().assign(method=candidate.method)
    return results.only(list(frames)).joined(lambda unit: frames[unit.names])


def model_classes(results: ReportData[CompareResults]) -> Table:
    rows: list[list[Entry]] = []
    for standings in Leaderboard.of(results):
        confusions = LeftOut(standings).confusions()
        recalls = recalls_in(confusions)
        for domain in standings.units[0].held_out:
            worst, here = recalls[domain].idxmin(), confusions[confusions.held_out == domain]
            own = here[here.label == worst]
            wrong = own[own.predicted != worst].sort_values("share", ascending=False, kind="stable")
            taken_for = [f"{r.predicted or 'none'} ({r.share:.0%})" for r in wrong.itertuples()]
            accuracy = here.examples[here.label == here.predicted].sum() / here.examples.sum()
            rows.append([
                standings.heading, domain, Number(100 * accuracy), worst,
                Number(own.examples.sum(), form=".0f"), Number(100 * recalls[domain, worst]),
                taken_for[0] if taken_for else MISSING,
            ])  # fmt: skip
    return Table(
        f"The worst class in each test domain of {results.dataset_title}",
        "For the recommended candidate, as means (%) over seeds.",
        ["Comparison", "Domain", "Accuracy", "Worst class", "Examples", "Recall", "Most taken for"],
        rows,
        heading_columns=1,
    )


def model_probabilities(results: ReportData[CompareResults]) -> Table:
    rows: list[list[Entry]] = []
    notes = []
    for standings in Leaderboard.of(results):
        for way, by_domain in LeftOut(standings).calibrations().items():
            if not by_domain:
                notes = ["One test domain cannot both fit a temperature and check it."]
                continue
            mean = mean_of(list(by_domain.values()))
            worst = max(by_domain, key=lambda domain: by_domain[domain].error)
            values = mean.log_loss, mean.error, by_domain[worst].error
            rows.append([standings.heading, way, *(Number(x, form=".3f") for x in values), worst])
    return Table(
        f"Calibration on new domains of {results.dataset_title}",
        "For the recommended candidate, as means over seeds and test domains; lower is better. "
        "Each domain is scored with a temperature that was fitted on none of its examples. The "
        "model's is fitted on left-out domains; random folds are the part of each source domain "
        f"that a seed holds back. ECE has {BINS} bins of equal size, and is above 0 by chance.",
        ["Comparison", "Calibrated on", "Log loss", "ECE", "Worst ECE", "Its domain"],
        rows,
        heading_columns=1,
        notes=notes,
    )


def _heading(standings: Leaderboard) -> str:
    return ", ".join(filter(None, [standings.heading, standings.metric_name]))


def _interval(low: float, high: float) -> str:
    return MISSING if math.isnan(low) else f"{100 * low:+z.1f} to {100 * high:+z.1f}"
