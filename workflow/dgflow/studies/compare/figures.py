"""The figures of the study `compare`. Each public function is named by an item in `study.py`."""

import textwrap
from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dgflow.core.names import join_labels, natural_order
from dgflow.report.gallery import shorten_name
from dgflow.report.names import DisplayNames
from dgflow.report.style import (
    BLACK,
    BLUE,
    GREY,
    VERMILION,
    label,
    labelled_row_panels,
    panels,
)
from dgflow.studies.compare.leaderboard import Leaderboard
from dgflow.studies.compare.left_out import (
    LEFT_OUT_DOMAINS,
    RANDOM_FOLDS,
    CalibrationQuality,
    LeftOutPredictions,
    class_recalls,
    mean_quality,
)
from dgflow.studies.compare.results import CompareResults
from dgflow.studies.shared.results import ReportData

MOST_MATRICES = 12
MOST_CLASSES = 20
LONGEST_CLASS_NAME = 20
CANDIDATE_NAME_WIDTH = 36


def compare_differences(results: ReportData[CompareResults]) -> Figure:
    """Plot each candidate's difference from the baseline, with its intervals."""
    leaderboards = list(Leaderboard.of(results))
    row_labels = []
    for leaderboard in leaderboards:
        names = [
            leaderboard.name(index) for index in _candidates_to_plot(leaderboard, results.display)
        ]
        row_labels.append([textwrap.fill(name, CANDIDATE_NAME_WIDTH) for name in names])
    figure, all_axes = labelled_row_panels(row_labels)
    for leaderboard, axes in zip(leaderboards, all_axes, strict=False):
        _plot_differences(axes, leaderboard, results.display)
    return figure


def model_reliability(results: ReportData[CompareResults]) -> Figure:
    """Plot the recommended candidate's accuracy against its confidence, on new domains."""
    titled_qualities = []
    for leaderboard in Leaderboard.of(results):
        calibrations = LeftOutPredictions(leaderboard).calibrations()
        for fitted_on in (LEFT_OUT_DOMAINS, RANDOM_FOLDS):
            if calibrations[fitted_on]:
                title = join_labels(f"Calibrated on {fitted_on}", leaderboard.heading)
                titled_qualities.append((title, list(calibrations[fitted_on].values())))

    # A partial report may have no calibration yet, and then gets one empty panel.
    figure, stacks = panels(len(titled_qualities) or 1, across=2)
    for (title, qualities), (axes,) in zip(titled_qualities, stacks, strict=False):
        label(axes, title, "Predicted probability (%)", "Accuracy (%)")
        _plot_reliability(axes, qualities)
    return figure


def model_confusion(results: ReportData[CompareResults]) -> Figure:
    """Plot the recommended candidate's confusion matrix in each test domain."""
    titled_matrices: list[tuple[str, pd.DataFrame]] = []
    for leaderboard in Leaderboard.of(results):
        titled_matrices += _confusion_matrices(leaderboard)
    class_names = [
        [shorten_name(name, LONGEST_CLASS_NAME) for name in matrix.index]
        for _, matrix in titled_matrices
    ]

    # A partial report may have no matrix yet, and then gets one empty panel.
    side = max(_matrix_inches(names) for names in class_names or [[""]])
    figure, columns = panels(len(class_names) or 1, across=3 if side < 4 else 2)
    n_rows, n_columns = columns[0][0].get_gridspec().get_geometry()
    figure.set_size_inches(max(5.5, side * n_columns), side * n_rows + 0.4)
    for (title, matrix), names, (axes,) in zip(titled_matrices, class_names, columns, strict=False):
        _plot_matrix(axes, matrix, names)
        label(axes, title, "Predicted class", "True class")
    return figure


def _candidates_to_plot(leaderboard: Leaderboard, names: DisplayNames) -> list[int]:
    """Return the candidates in the config's `display_order`, and otherwise best first.

    `constant` is left out if all beat it, since it would dwarf the other gaps.
    """
    candidates = leaderboard.ranking
    if leaderboard.learners and leaderboard.learners == leaderboard.better_than_guessing:
        candidates = leaderboard.learners
    return sorted(candidates, key=lambda index: names.sort_key(leaderboard.name(index)))


def _plot_differences(axes: Axes, leaderboard: Leaderboard, names: DisplayNames) -> None:
    metric = leaderboard.metric
    frame = leaderboard.frame.loc[_candidates_to_plot(leaderboard, names)].reset_index(drop=True)
    rows = frame.index
    columns = ["difference", "low", "high", "new_domains_low", "new_domains_high"]
    values = metric.display_factor * frame[columns]
    margin = metric.display_factor * leaderboard.margin

    axes.axvspan(-margin, margin, color="#EEEEEE", zorder=0, label="within the margin")
    axes.axvline(0, color=GREY, linewidth=0.8)
    if values.low.notna().any():
        axes.hlines(rows, values.low, values.high, BLUE, linewidth=5, label="these domains")
    if values.new_domains_low.notna().any():
        low = values.new_domains_low
        high = values.new_domains_high
        axes.hlines(rows, low, high, BLACK, linewidth=1, label="new domains")

    others = values.difference[~frame.recommended]
    axes.scatter(others, others.index, s=36, c=BLACK, ec="white", lw=0.6, zorder=3)
    recommended = values.difference[frame.recommended]
    axes.scatter(
        recommended,
        recommended.index,
        s=170,
        c=VERMILION,
        marker="*",
        ec="white",
        lw=0.6,
        zorder=3,
        label="recommended",
    )

    score_axis = axes.secondary_yaxis("right")
    score_axis.set_yticks(rows, [metric.format_value(score) for score in frame.score])
    score_axis.tick_params(length=0)
    score_axis.spines["right"].set_visible(False)

    quantity = f"points of {metric.title}" if metric.is_fraction else metric.title
    x_label = f"Difference from {leaderboard.baseline_title}, in {quantity}"
    if not metric.greater_is_better:
        x_label += " (lower is better)"
    axes.set(title=leaderboard.heading, xlabel=x_label)


def _plot_reliability(axes: Axes, by_domain: list[CalibrationQuality]) -> None:
    axes.plot([0, 100], [0, 100], "--", color=BLACK, lw=0.8, label="calibrated")
    for quality in by_domain:
        confidence, accuracy, _ = 100 * quality.bins.T
        axes.plot(confidence, accuracy, color="#BBBBBB", lw=0.6, label="one domain")
    confidence, accuracy, _ = 100 * mean_quality(by_domain).bins.T
    axes.plot(confidence, accuracy, "o-", color=BLUE, markersize=3.5, label="all domains")
    axes.set(xlim=(0, 100), ylim=(0, 100))


def _matrix_inches(class_names: list[str]) -> float:
    """Return the side of a panel that has room for a matrix's cells and for its labels."""
    label_inches = 0.7 + 0.065 * max(len(name) for name in class_names)
    return label_inches + 0.2 * max(len(class_names), 7)


def _plot_matrix(axes: Axes, matrix: pd.DataFrame, class_names: list[str]) -> None:
    percentages = 100 * matrix.to_numpy()
    axes.imshow(percentages, cmap="Blues", vmin=0, vmax=100)
    positions = range(len(class_names))
    has_long_names = any(len(name) > 2 for name in class_names)
    axes.set_xticks(positions, class_names, size=7, rotation=90 if has_long_names else 0)
    axes.set_yticks(positions, class_names, size=7)
    axes.grid(visible=False)
    for (row, column), percentage in np.ndenumerate(percentages):
        if percentage >= 0.5:
            color = "white" if percentage > 55 else BLACK
            text = f"{percentage:.0f}"
            axes.text(column, row, text, color=color, size=6, ha="center", va="center")


def _confusion_matrices(leaderboard: Leaderboard) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield a title and a matrix of shares, for the domains and classes with the lowest recall."""
    confusions = LeftOutPredictions(leaderboard).confusions()
    recalls = class_recalls(confusions)
    weakest_domains = recalls.groupby("held_out").mean().nsmallest(MOST_MATRICES).index
    classes = list(recalls.groupby("label").mean().sort_values(kind="stable").index)
    # A class that no test domain has can still be predicted.
    classes += [name for name in confusions.predicted.unique() if name and name not in classes]
    classes = sorted(classes[:MOST_CLASSES], key=natural_order)

    for domain in leaderboard.held_out:
        if domain in weakest_domains:
            cells = confusions[confusions.held_out == domain]
            matrix = cells.pivot(index="label", columns="predicted", values="share").fillna(0)
            title = join_labels(leaderboard.display_name(domain), leaderboard.heading)
            yield title, matrix.reindex(index=classes, columns=classes)
