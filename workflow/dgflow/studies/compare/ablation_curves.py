"""The figure of each ablation's scores against the values of its hyperparameter."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dgflow.core.names import join_labels
from dgflow.evaluation.temperature import Floats
from dgflow.networks.values import Value, format_value, is_number
from dgflow.report.gallery import shorten_name
from dgflow.report.style import BLACK, BLUE, GREY, label, panels
from dgflow.studies.compare.ablations import Ablation
from dgflow.studies.compare.results import CompareResults
from dgflow.studies.shared.results import ReportData
from dgflow.studies.shared.scales import ScoreScale

SMALLEST_LOG_RATIO = 4
"""Values that span less than this factor always get a linear axis."""
CHARACTERS_PER_AXIS = 40
LONGEST_WORD = 20


class ValueAxis:
    """Places a hyperparameter's values along the x axis.

    Numbers get a log scale if that spreads them more evenly than a linear one. Zero has no place on
    such a scale, so it stands one step to the left of the smallest positive value. Words are evenly
    spaced in the order given.

    Attributes
    ----------
    scale : {"linear", "log", "category"}
    positions : array of shape (values,)
        The coordinate of each value. On a log scale, that is its logarithm.
    """

    def __init__(self, values: Sequence[Value]) -> None:
        self.labels = [shorten_name(format_value(value), LONGEST_WORD) for value in values]
        self._is_detached = np.zeros(len(values), bool)
        if not all(is_number(value) for value in values):
            self.scale = "category"
            self.positions = np.arange(len(values), dtype=float)
            return

        numbers = np.array(values, dtype=float)
        self.scale = "log" if _suits_log_scale(numbers) else "linear"
        self.positions = numbers
        if self.scale == "log":
            self._is_detached = numbers == 0
            logarithms = np.log10(numbers[~self._is_detached])
            mean_step = np.ptp(logarithms) / (len(logarithms) - 1)
            self.positions = np.full(len(numbers), logarithms.min() - mean_step)
            self.positions[~self._is_detached] = logarithms

    def plot(self, axes: Axes, scores: Floats, colour: str, marker: str, name: str) -> None:
        """Draw a marker at each value. Numbers are joined by a line, which is dotted from zero."""
        axes.plot(self.positions, scores, marker, color=colour, label=name, zorder=3)
        if self.scale == "category":
            return
        order = np.argsort(self.positions)
        if self._is_detached.any():
            axes.plot(self.positions[order[:2]], scores[order[:2]], ":", color=colour)
            order = order[1:]
        axes.plot(self.positions[order], scores[order], color=colour)

    def set_ticks(self, axes: Axes) -> None:
        """Put a tick at each value. A number goes without its label if that would overlap."""
        if self.scale == "category":
            is_crowded = len(self.labels) * max(map(len, self.labels)) > CHARACTERS_PER_AXIS
            slant: dict[str, Any] = {"rotation": 40, "ha": "right"} if is_crowded else {}
            axes.set_xticks(self.positions, self.labels, **slant)
            axes.set_xlim(-0.5, len(self.labels) - 0.5)
            return

        character_width = np.ptp(self.positions) / CHARACTERS_PER_AXIS
        labels = [""] * len(self.labels)
        end_of_last_label = -np.inf
        for index in np.argsort(self.positions):
            half_width = character_width * (len(self.labels[index]) + 1) / 2
            if self.positions[index] - half_width >= end_of_last_label:
                labels[index] = self.labels[index]
                end_of_last_label = self.positions[index] + half_width
        axes.set_xticks(self.positions, labels)


def _suits_log_scale(numbers: Floats) -> bool:
    """Return whether a log scale leaves smaller gaps between these numbers than a linear one."""
    positive = np.sort(numbers[numbers > 0])
    if (numbers < 0).any() or len(positive) < 2 or positive[-1] < SMALLEST_LOG_RATIO * positive[0]:
        return False
    if len(positive) == 2:
        # Any scale spreads two numbers evenly, but a log scale keeps a small one apart from zero.
        return len(numbers) > 2
    return _largest_gap(np.log(positive)) < _largest_gap(positive)


def _largest_gap(ascending: Floats) -> float:
    """Return the largest gap between neighbouring numbers, as a share of their range."""
    return float(np.diff(ascending).max() / np.ptp(ascending))


def ablation_curves(results: ReportData[CompareResults]) -> Figure:
    """Plot each ablation's test scores above its validation scores."""
    ablations = list(Ablation.of(results))
    # A partial report may have no ablation yet, and then gets empty panels.
    figure, stacks = panels(len(ablations) or 1, stacked=2)
    for ablation, (test_axes, validation_axes) in zip(ablations, stacks, strict=False):
        _plot_ablation(test_axes, validation_axes, ablation)
    return figure


def _plot_ablation(test_axes: Axes, validation_axes: Axes, ablation: Ablation) -> None:
    factor = ablation.metric.display_factor
    value_rows = ablation.frame.iloc[: len(ablation.spec.values)]
    scores = factor * value_rows[["score", "score_low", "score_high", "validation"]]
    axis = ValueAxis(ablation.spec.values)

    axis.plot(test_axes, scores.score.to_numpy(), BLUE, "o", "test score")
    test_axes.vlines(axis.positions, scores.score_low, scores.score_high, BLUE, linewidth=1)
    baseline_name = f"{ablation.baseline_title} (baseline)"
    baseline_score = factor * ablation.baseline_score
    test_axes.axhline(baseline_score, color=BLACK, ls="--", linewidth=1, label=baseline_name)
    axis.plot(validation_axes, scores.validation.to_numpy(), GREY, "s", "validation score")

    x_label = ablation.hyperparameter_title
    if axis.scale == "log":
        x_label += " (log scale)"
    score_label = ScoreScale(ablation.metric).label
    title = join_labels(ablation.method_title, ablation.leaderboard.heading)
    if not ablation.metric.greater_is_better:
        title += " (lower is better)"
    label(test_axes, title, x_label, f"Test {score_label}")
    label(validation_axes, "", x_label, f"Validation {score_label}")
    axis.set_ticks(test_axes)
    axis.set_ticks(validation_axes)
