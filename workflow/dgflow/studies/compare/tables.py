"""The tables of the study `compare`. The items in `study.py` name the functions that make them."""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np
import pandas as pd

from dgflow.core.names import join_labels, join_names
from dgflow.evaluation.calibration import N_BINS
from dgflow.evaluation.expectation import format_range
from dgflow.evaluation.intervals import format_interval
from dgflow.evaluation.metrics import METRICS, Metric, metrics_of
from dgflow.report.table import MISSING, Entry, Number, Table
from dgflow.studies.compare.leaderboard import COLUMNS, Leaderboard
from dgflow.studies.compare.left_out import (
    LEFT_OUT_DOMAINS,
    LeftOutPredictions,
    class_recalls,
    mean_quality,
)
from dgflow.studies.compare.results import CompareResults
from dgflow.studies.shared.results import ReportData
from dgflow.studies.shared.scales import ScoreScale

SMALLEST_P_VALUE = 0.001
MOST_DOMAINS_IN_A_NOTE = 6
MORE_DATA = "more data"
METRIC_NOTES = {
    "classification": (
        "Scores are percentages, except for log loss, where lower is better. A metric that "
        "averages over classes uses only those present in the test domain."
    ),
    "regression": (
        "MAE and RMSE are in the label's units, and lower is better. R² compares a model with "
        "predicting the test domain's own mean. No method knows that mean in advance, so R² can "
        "be far below 0."
    ),
}


def compare_runs(results: ReportData[CompareResults]) -> pd.DataFrame:
    """List every metric for each method, split, seed and test domain."""
    return results.concat_frames(lambda unit: unit.scores)


def leaderboard_listing(results: ReportData[CompareResults]) -> pd.DataFrame:
    """List the candidates of every comparison, best first."""
    frames = [leaderboard.frame for leaderboard in Leaderboard.of(results)]
    return pd.concat(frames) if frames else pd.DataFrame(columns=COLUMNS)


def dataset_leaderboard(results: ReportData[CompareResults]) -> Table:
    """Show the leaderboards of one dataset."""
    table = leaderboard_table(list(Leaderboard.of(results)))
    return replace(table, title=f"Leaderboard on {results.dataset_title}")


def leaderboard_table(leaderboards: Sequence[Leaderboard]) -> Table:
    """Return some leaderboards as one table, with a section for each."""
    has_failures = any(leaderboard.frame.failed_runs.any() for leaderboard in leaderboards)
    rows = []
    notes = []
    for leaderboard in leaderboards:
        rows += _leaderboard_rows(leaderboard, has_failures)
        if leaderboard.metric.task == "classification":
            notes.append(_describe_majority_shares(leaderboard))
        undefined = [name for name in leaderboard.held_out if name not in leaderboard.domains]
        if undefined:
            notes.append(
                f"The scores leave out {join_names(undefined)}, because "
                f"{leaderboard.metric.title} is undefined where all labels are the same."
            )

    distinct_margins = {board.metric.format_difference(board.margin) for board in leaderboards}
    margins = join_names(sorted(distinct_margins))
    caption = (
        f"Scores{percent_note(leaderboards)} are means over seeds and test domains, and * marks "
        "the recommended candidate. The difference from the baseline is paired by seed. Its 95% "
        "confidence interval allows for other seeds and other test examples from these domains, "
        "and its p-value is adjusted by Holm's method. 'New domains' is a wider interval, which "
        "also allows for other domains. 'Seeds needed' is the number of seeds that would detect "
        f"a difference of {margins} with 80% power. It reads '{MORE_DATA}' where the test "
        "examples are too few for that, however many seeds are run."
    )
    columns = ["Comparison", "Candidate", "Score", "Worst domain", "Difference", "95% interval"]
    columns += ["p", "New domains", "Seeds needed"]
    if has_failures:
        caption += " 'Failed runs' counts all trials, and not only the selected ones."
        columns.append("Failed runs")
    return Table(
        "Leaderboard", caption, columns, rows, heading_columns=1, notes=list(dict.fromkeys(notes))
    )


def compare_by_domain(results: ReportData[CompareResults]) -> Table:
    """Show each candidate's score on each test domain."""
    leaderboards = list(Leaderboard.of(results))
    rows: list[list[Entry]] = []
    for leaderboard in leaderboards:
        for index in leaderboard.ranking:
            scores = pd.DataFrame(leaderboard.scores[index], columns=leaderboard.domains)
            no_scores = pd.Series(dtype=float)
            columns = [scores.get(domain, no_scores) for domain in results.held_out]
            columns.append(scores.mean(axis=1))
            columns.append(scores.iloc[:, leaderboard.worst_domain(index)])
            spread = leaderboard.settings.spread
            means = [ScoreScale(leaderboard.metric).mean(column, spread) for column in columns]
            candidate = leaderboard.candidates[index]
            heading = metric_heading(leaderboard)
            rows.append([heading, candidate.unit.backbone, candidate.name, *means])
    caption = (
        f"Each score{percent_note(leaderboards)} is the mean over seeds, ± its standard error. If "
        "several splits test on one domain, their scores are averaged."
    )
    if leaderboards and leaderboards[0].metric.task == "classification":
        rows.append(_majority_row(leaderboards, results.held_out))
        caption += (
            " The last row is the share of each test domain's most common class. No method knows "
            "in advance which class that is."
        )
    return Table(
        f"Candidates on {results.dataset_title}, by test domain",
        caption,
        ["Comparison", "Backbone", "Method", *results.held_out, "Average", "Worst"],
        rows,
        heading_columns=1,
    )


def compare_metrics(results: ReportData[CompareResults]) -> Table:
    """Show each candidate's mean of every metric."""
    unit = results.units[0]
    metrics = [unit.scaled(metric) for metric in metrics_of(unit.task_name)]
    names = [metric.name for metric in metrics]
    rows: list[list[Entry]] = []
    for leaderboard in Leaderboard.of(results):
        heading = join_labels(leaderboard.heading, f"chosen by {leaderboard.metric.title}")
        for index in leaderboard.ranking:
            candidate = leaderboard.candidates[index]
            runs = candidate.unit.scores
            runs = runs[(runs.method == candidate.name) & runs.seed.isin(leaderboard.seeds)]
            by_seed_and_domain = runs.groupby(["seed", "held_out"])[names].mean()
            by_seed = by_seed_and_domain.groupby("seed").mean()
            spread = leaderboard.settings.spread
            means = [ScoreScale(metric).mean(by_seed[metric.name], spread) for metric in metrics]
            rows.append([heading, candidate.unit.backbone, candidate.name, *means])
    titles = [metric.heading for metric in metrics]
    return Table(
        f"Candidates on {results.dataset_title}, by every metric",
        "The mean over test domains and seeds, ± its standard error over seeds. "
        + METRIC_NOTES[unit.task_name],
        ["Comparison", "Backbone", "Method", *titles],
        rows,
        heading_columns=1,
    )


def model_confusions(results: ReportData[CompareResults]) -> pd.DataFrame:
    """List the recommended candidates' confusion matrices."""
    frames = {}
    for leaderboard in Leaderboard.of(results):
        left_out = LeftOutPredictions(leaderboard)
        candidate = left_out.candidate
        frames[candidate.unit.names] = left_out.confusions().assign(method=candidate.name)
    return results.only(list(frames)).concat_frames(lambda unit: frames[unit.names])


def model_classes(results: ReportData[CompareResults]) -> Table:
    """Show the class that the recommended candidate does worst on, in each test domain."""
    rows: list[list[Entry]] = []
    for leaderboard in Leaderboard.of(results):
        confusions = LeftOutPredictions(leaderboard).confusions()
        for domain in leaderboard.held_out:
            entries = _worst_class_entries(confusions[confusions.held_out == domain])
            rows.append([leaderboard.heading, domain, *entries])
    return Table(
        f"The worst class in each test domain of {results.dataset_title}",
        "The class with the lowest recall under the recommended candidate. Accuracy and recall "
        "are percentages, averaged over seeds. The last column gives the class that it is most "
        "often mistaken for, and the share of its examples that get that label.",
        ["Comparison", "Domain", "Accuracy", "Worst class", "Examples", "Recall", "Most taken for"],
        rows,
        heading_columns=1,
    )


def model_probabilities(results: ReportData[CompareResults]) -> Table:
    """Show how well the recommended candidate is calibrated on new domains."""
    rows: list[list[Entry]] = []
    notes = []
    for leaderboard in Leaderboard.of(results):
        calibrations = LeftOutPredictions(leaderboard).calibrations()
        if not calibrations[LEFT_OUT_DOMAINS]:
            notes = ["Calibration on left-out domains needs at least two test domains."]
        for fitted_on, by_domain in calibrations.items():
            if not by_domain:
                continue
            mean = mean_quality(list(by_domain.values()))
            worst_domain = max(by_domain, key=lambda domain: by_domain[domain].error)
            values = [mean.log_loss, mean.error, by_domain[worst_domain].error]
            numbers = [Number(value, form=".3f") for value in values]
            rows.append([leaderboard.heading, fitted_on, *numbers, worst_domain])
    return Table(
        f"Calibration on new domains of {results.dataset_title}",
        "How well the recommended candidate's probabilities match its accuracy, averaged over "
        "seeds and test domains. Lower is better. The rows compare two ways of fitting the "
        "temperature that scales the probabilities, and neither uses the domain being scored. "
        "The saved model uses left-out domains. 'Random folds' are the validation examples of "
        f"the training domains. The expected calibration error (ECE) uses {N_BINS} bins of equal "
        "size, and chance alone keeps it above 0.",
        ["Comparison", "Calibrated on", "Log loss", "ECE", "Worst ECE", "Its domain"],
        rows,
        heading_columns=1,
        notes=notes,
    )


def _leaderboard_rows(leaderboard: Leaderboard, with_failures: bool) -> list[list[Entry]]:
    metric = leaderboard.metric
    scale = ScoreScale(metric)
    heading = f"{metric_heading(leaderboard)}, against {leaderboard.baseline_title}"
    rows = []
    for row in leaderboard.frame.itertuples():
        name = leaderboard.name(row.Index)
        difference = Number(metric.display_factor * row.difference, form=f"+.{metric.decimals}f")
        is_baseline = leaderboard.baseline_of(row.Index) == row.Index
        is_tiny_p = row.p_value < SMALLEST_P_VALUE
        entries: list[Entry] = [
            heading,
            f"{name} *" if row.recommended else name,
            scale.number(row.score, n=row.seeds),
            scale.number(row.worst_domain, n=row.seeds),
            "baseline" if is_baseline else difference,
            difference_interval(row.low, row.high, metric),
            f"<{SMALLEST_P_VALUE}" if is_tiny_p else Number(row.p_value, form=".3f"),
            difference_interval(row.new_domains_low, row.new_domains_high, metric),
            _seeds_needed(leaderboard, row.Index),
        ]
        if with_failures:
            entries.append(f"{row.failed_runs} of {row.runs}")
        rows.append(entries)
    return rows


def _seeds_needed(leaderboard: Leaderboard, index: int) -> Entry:
    baseline = leaderboard.baseline_of(index)
    if baseline is None or index in (baseline, leaderboard.constant):
        return Number(math.nan)
    n_seeds = leaderboard.seeds_needed(index, baseline)
    return MORE_DATA if math.isinf(n_seeds) else Number(n_seeds, form=".0f")


def _majority_shares(leaderboard: Leaderboard) -> dict[str, float]:
    """Return the share of each test domain's examples that are of its own commonest class."""
    examples = leaderboard.units[0].examples
    shares = {}
    for domain in leaderboard.held_out:
        counts = np.bincount(examples.label[examples.within([domain])])
        shares[domain] = float(counts.max() / counts.sum())
    return shares


def _describe_majority_shares(leaderboard: Leaderboard) -> str:
    """Return a sentence that gives each test domain's majority share, or their range if many."""
    accuracy = METRICS["accuracy"]
    shares = _majority_shares(leaderboard)
    if len(shares) > MOST_DOMAINS_IN_A_NOTE:
        listed = format_range(list(shares.values()), accuracy)
    else:
        listed = ", ".join(
            f"{accuracy.format_value(share)} in '{leaderboard.display_name(domain)}'"
            for domain, share in shares.items()
        )
    return f"Always predicting a test domain's most common class would score {listed}."


def _majority_row(leaderboards: Sequence[Leaderboard], domains: Sequence[str]) -> list[Entry]:
    """Return the row of `compare_by_domain` that has each test domain's majority share."""
    shares: dict[str, float] = {}
    for leaderboard in leaderboards:
        shares |= _majority_shares(leaderboard)
    values = [shares.get(domain, math.nan) for domain in domains]
    values += [fmean(shares.values()), min(shares.values())]
    numbers = [Number(100 * value) for value in values]
    return ["for reference (%)", MISSING, "majority share", *numbers]


def _worst_class_entries(confusions: pd.DataFrame) -> list[Entry]:
    """Return the accuracy and the facts about the worst class, from one domain's confusions."""
    is_correct = confusions.label == confusions.predicted
    accuracy = confusions.examples[is_correct].sum() / confusions.examples.sum()
    recalls = class_recalls(confusions).droplevel("held_out")
    worst_class = recalls.idxmin()
    is_worst_class = confusions.label == worst_class

    mistakes = confusions[is_worst_class & ~is_correct]
    taken_for = MISSING
    if len(mistakes):
        commonest = mistakes.loc[mistakes.share.idxmax()]
        taken_for = f"{commonest.predicted or 'none'} ({commonest.share:.0%})"
    return [
        Number(100 * accuracy),
        worst_class,
        Number(confusions.examples[is_worst_class].sum(), form=".0f"),
        Number(100 * recalls[worst_class]),
        taken_for,
    ]


def difference_interval(low: float, high: float, metric: Metric) -> str:
    """Return the confidence interval of a difference as text, such as "-0.4 to +1.2"."""
    if math.isnan(low):
        return MISSING
    factor = metric.display_factor
    return format_interval(factor * low, factor * high, metric.decimals)


def metric_heading(leaderboard: Leaderboard) -> str:
    """Return the name of the metric for a section's heading, after any name of the experiment."""
    heading = join_labels(leaderboard.heading, leaderboard.metric.title)
    return heading if leaderboard.metric.greater_is_better else f"{heading} (lower is better)"


def percent_note(leaderboards: Sequence[Leaderboard]) -> str:
    """Return " (%)" for a caption, unless some of the scores are not percentages."""
    return " (%)" if all(leaderboard.metric.is_fraction for leaderboard in leaderboards) else ""
