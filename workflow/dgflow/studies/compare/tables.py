import math
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from dgflow.core.names import listed
from dgflow.metrics.scores import METRICS
from dgflow.report.table import MISSING, Entry, Number, Table
from dgflow.studies.compare.results import CompareFindings
from dgflow.studies.compare.standings import COLUMNS, Standings, in_words
from dgflow.studies.shared.findings import Results
from dgflow.studies.shared.jobs import Exhibit
from dgflow.studies.shared.summaries import percent


@Exhibit("listing")
def compare_runs(results: Results[CompareFindings]) -> pd.DataFrame:
    return results.joined(lambda cell: cell.scores)


@Exhibit("listing")
def leaderboard(results: Results[CompareFindings]) -> pd.DataFrame:
    boards = [standings.board for standings in Standings.of(results)]
    return pd.concat(boards) if boards else pd.DataFrame(columns=COLUMNS)


@Exhibit("table", name="leaderboard", per_dataset=True, in_report="first")
def leaderboard_for_print(results: Results[CompareFindings]) -> Table:
    table = leaderboard_of(list(Standings.of(results)))
    return replace(table, title=f"Leaderboard on {results.dataset_title}")


def leaderboard_of(comparisons: Sequence[Standings]) -> Table:
    rows: list[list[Entry]] = []
    notes = []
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
            ])  # fmt: skip
        if undefined := [d for d in standings.cells[0].held_out if d not in standings.domains]:
            notes.append(f"Left out, as AUROC needs two classes: {listed(undefined)}.")
    margins = listed(sorted({f"{100 * standings.margin:g}" for standings in comparisons}))
    return Table(
        "Leaderboard",
        "Means (%) over seeds and test domains; * marks the recommendation. The difference is from "
        "the baseline on the same backbone, paired by seed. Its 95% interval covers other seeds on "
        "these domains, and p is adjusted by Holm's method. The interval for new domains also "
        "counts how domains differ. The last column is how many seeds would find a difference of "
        f"the margin ({margins}, in points) four times in five.",
        [
            "Comparison", "Candidate", "Score", "Worst domain", "Difference", "95% interval", "p",
            "New domains", "Seeds needed",
        ],
        rows,
        heading_columns=1,
        notes=notes,
    )  # fmt: skip


@Exhibit("table", per_dataset=True)
def compare_by_domain(results: Results[CompareFindings]) -> Table:
    rows: list[list[Entry]] = []
    for standings in Standings.of(results):
        spread = standings.settings.spread
        for index in standings.ranking:
            grid = pd.DataFrame(standings.scores[index], columns=standings.domains)
            columns = [grid.get(domain, pd.Series(dtype=float)) for domain in results.held_out]
            columns += [grid.mean(axis=1), grid[grid.mean().idxmin()]]
            candidate = standings.candidates[index]
            names = _heading(standings), candidate.cell.backbone, candidate.method
            rows.append([*names, *(percent(column, spread) for column in columns)])
    return Table(
        f"Candidates on {results.dataset_title}, by test domain",
        "The mean (%) over seeds, ± its standard error. A domain that several splits test has "
        "their mean, and compare_runs.csv has each.",
        ["Comparison", "Backbone", "Method", *results.held_out, "Average", "Worst"],
        rows,
        heading_columns=1,
    )


@Exhibit("table", per_dataset=True)
def compare_metrics(results: Results[CompareFindings]) -> Table:
    rows: list[list[Entry]] = []
    for standings in Standings.of(results):
        heading = ", ".join(filter(None, [standings.heading, f"chosen by {standings.metric_name}"]))
        for candidate in (standings.candidates[index] for index in standings.ranking):
            runs = candidate.cell.scores
            own = runs[(runs.method == candidate.method) & runs.seed.isin(standings.seeds)]
            by_seed = own.groupby(["seed", "held_out"])[list(METRICS)].mean().groupby("seed").mean()
            scores = (percent(by_seed[name], standings.settings.spread) for name in METRICS)
            rows.append([heading, candidate.cell.backbone, candidate.method, *scores])
    words = map(in_words, METRICS)
    return Table(
        f"Candidates on {results.dataset_title}, by every metric",
        "The mean (%) over test domains and seeds, ± its standard error over seeds. Each domain's "
        "score averages over the classes that it has.",
        ["Comparison", "Backbone", "Method", *(word[0].upper() + word[1:] for word in words)],
        rows,
        heading_columns=1,
    )


def _heading(standings: Standings) -> str:
    return ", ".join(filter(None, [standings.heading, standings.metric_name]))


def _interval(low: float, high: float) -> str:
    return MISSING if math.isnan(low) else f"{100 * low:+z.1f} to {100 * high:+z.1f}"
