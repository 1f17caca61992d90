"""What checking the least certain predictions achieves on the test domains.

Each public function is named by an item in `study.py`.
"""

import math
from collections.abc import Mapping
from statistics import fmean

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dgflow.evaluation.confidence import Answers
from dgflow.evaluation.review import ReviewOutcome, ReviewRule, check_review
from dgflow.report.gallery import shorten_name
from dgflow.report.style import BLACK, BLUE, colour_and_marker, label, panels
from dgflow.report.table import MISSING, Entry, Number, Table
from dgflow.studies.compare.leaderboard import Leaderboard
from dgflow.studies.compare.left_out import LeftOutPredictions
from dgflow.studies.compare.results import CompareResults
from dgflow.studies.shared.results import ReportData

TARGETS = (0.8, 0.9, 0.95, 0.99)
PLOTTED_TARGET = 0.95
MOST_NAMED_DOMAINS = 6
MOST_POINTS = 200
FEWEST_PLOTTED_EXAMPLES = 10
"""A curve ends where fewer examples are left, since their accuracy is mostly chance."""


def model_review(results: ReportData[CompareResults]) -> Table:
    """Show for a few targets how much has to be reviewed, and how often the target was met."""
    rows: list[list[Entry]] = []
    notes = []
    for leaderboard in Leaderboard.of(results):
        answers = LeftOutPredictions(leaderboard).answers
        rule = ReviewRule.fit(answers)
        is_forward = leaderboard.settings.is_forward
        for target, outcomes in check_review(answers, TARGETS, is_forward).items():
            threshold = _describe_threshold(rule.threshold(target))
            entries = _summarise(list(outcomes.values()), target)
            rows.append([leaderboard.heading, f"{target:.0%}", threshold, *entries])
        if len(answers) == 1:
            notes = ["The thresholds were not tested, since that needs at least two test domains."]
        elif is_forward:
            notes = ["With forward splits, each threshold is set on earlier domains only."]
    return Table(
        f"Reaching a target accuracy by review on {results.dataset_title}",
        "A person reviews the least certain predictions, so that the rest reach a target "
        "accuracy. The first two columns give the saved model's rule for each target. The other "
        "columns test such a rule on each domain in turn, with the first seed and a threshold "
        "set on the other domains. They give the means over domains, the lowest accuracy, and "
        "the number of domains that met the target. That count leaves out domains in which every "
        "prediction was reviewed.",
        [
            "Comparison",
            "Target",
            "Review if the probability is",
            "Reviewed (%)",
            "Accuracy of the rest (%)",
            "Lowest (%)",
            "Target met in",
        ],
        rows,
        heading_columns=1,
        notes=[*notes, "To apply a rule, use `dgflow predict --target-accuracy`."],
    )


def model_review_curves(results: ReportData[CompareResults]) -> Figure:
    """Plot the accuracy of the rest against the share reviewed, for each test domain."""
    leaderboards = list(Leaderboard.of(results))
    # A partial report may have no predictions yet, and then gets one empty panel.
    figure, stacks = panels(len(leaderboards) or 1, across=2)
    for leaderboard, (axes,) in zip(leaderboards, stacks, strict=False):
        answers = LeftOutPredictions(leaderboard).answers
        _plot_curves(axes, answers, leaderboard)
        outcomes = check_review(answers, [PLOTTED_TARGET], leaderboard.settings.is_forward)
        _plot_outcomes(axes, outcomes[PLOTTED_TARGET])
        axes.set(xlim=(-2, 100))
        label(axes, leaderboard.heading, "Share reviewed (%)", "Accuracy of the rest (%)")
    return figure


def _describe_threshold(threshold: float) -> str:
    if math.isinf(threshold):
        return "any (review all)"
    return f"below {threshold:.4g}" if threshold else "(review none)"


def _summarise(outcomes: list[ReviewOutcome], target: float) -> list[Entry]:
    """Return the share reviewed, the mean and lowest accuracy, and the count that met a target."""
    share = fmean(outcome.share_reviewed for outcome in outcomes) if outcomes else math.nan
    accuracies = [outcome.accuracy_of_rest for outcome in outcomes if outcome.share_reviewed < 1]
    if not accuracies:
        return [Number(100 * share), Number(math.nan), Number(math.nan), MISSING]
    n_met = sum(accuracy >= target for accuracy in accuracies)
    return [
        Number(100 * share),
        Number(100 * fmean(accuracies)),
        Number(100 * min(accuracies)),
        f"{n_met} of {len(accuracies)}",
    ]


def _plot_curves(axes: Axes, answers: Mapping[str, Answers], leaderboard: Leaderboard) -> None:
    for position, (domain, (confidence, is_correct)) in enumerate(answers.items()):
        order = np.argsort(-confidence, kind="stable")
        n_correct = np.cumsum(is_correct[order])
        # Equally certain predictions are reviewed together, so only some numbers can be left.
        n_left = 1 + np.flatnonzero(np.diff(confidence[order], append=-1))
        n_left = n_left[n_left >= min(FEWEST_PLOTTED_EXAMPLES, len(order))]
        n_left = n_left[::-1][:: 1 + len(n_left) // MOST_POINTS]
        share_reviewed = 100 * (1 - n_left / len(order))
        accuracy = 100 * n_correct[n_left - 1] / n_left

        if len(answers) <= MOST_NAMED_DOMAINS:
            name = shorten_name(leaderboard.display_name(domain))
            # The first colour is black, which the target has.
            colour = colour_and_marker(position + 1)["color"]
            style = {"color": colour, "linewidth": 1.3, "label": name}
        else:
            style = {"color": BLUE, "linewidth": 0.7, "alpha": 0.4, "label": "one domain"}
        axes.plot(share_reviewed, accuracy, marker="o", markersize=2, markevery=[0], **style)


def _plot_outcomes(axes: Axes, outcomes: Mapping[str, ReviewOutcome]) -> None:
    target = f"{PLOTTED_TARGET:.0%}"
    axes.axhline(100 * PLOTTED_TARGET, ls="--", color=BLACK, lw=0.8, label=f"target of {target}")
    points = [outcome for outcome in outcomes.values() if outcome.share_reviewed < 1]
    if points:
        shares, accuracies = 100 * np.transpose(points)
        dots = axes.scatter(shares, accuracies, s=22, c=BLACK, ec="white", lw=0.6, zorder=3)
        dots.set(label="where the review stops", clip_on=False)
