"""How the recommended candidate of a regression errs on domains that its runs did not train on.

The table and the figures here take the place of the confusion matrices. Each public function is
named by an item in `study.py`.
"""

import math
from statistics import fmean

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dgflow.core.names import join_labels
from dgflow.evaluation.metrics import METRICS
from dgflow.report.gallery import shorten_name
from dgflow.report.style import BLACK, BLUE, VERMILION, label, labelled_row_panels, panels
from dgflow.report.table import Entry, Number, Table
from dgflow.studies.compare.leaderboard import Leaderboard
from dgflow.studies.compare.left_out import LeftOutPredictions
from dgflow.studies.compare.results import CompareResults
from dgflow.studies.shared.results import ReportData

MOST_PANELS = 12
MOST_ROWS = 50
MOST_POINTS = 1000


def model_errors(results: ReportData[CompareResults]) -> Table:
    """Show the recommended candidate's bias, error and interval coverage in each test domain."""
    form = f".{results.units[0].scaled(METRICS['mae']).decimals}f"
    rows: list[list[Entry]] = []
    notes = []
    for leaderboard in Leaderboard.of(results):
        left_out = LeftOutPredictions(leaderboard)
        coverage = left_out.interval.coverage
        summary = _summarise_domains(left_out.values)
        for domain, n_examples, *amounts in summary.itertuples():
            numbers = [Number(amount, form=form) for amount in amounts]
            covered = Number(100 * coverage.get(domain, math.nan))
            size = Number(n_examples, form=".0f")
            rows.append([leaderboard.heading, domain, size, *numbers, covered])
        means = [Number(amount, form=form) for amount in summary.mean().drop("examples")]
        mean_coverage = Number(100 * fmean(coverage.values()) if coverage else math.nan)
        rows.append([leaderboard.heading, "Average", Number(math.nan), *means, mean_coverage])
        if not coverage:
            notes = ["Coverage was not measured, since that needs at least two test domains."]
        elif leaderboard.settings.is_forward:
            notes = ["With forward splits, each interval is calibrated on earlier domains only."]
    return Table(
        f"Errors in each test domain of {results.dataset_title}",
        "The recommended candidate's errors with the first seed, in the label's units. A "
        "positive bias means that its predictions are too high on average. Coverage is the share "
        "of true values that fall within the 90% prediction interval, which was calibrated on "
        "the other domains.",
        ["Comparison", "Domain", "Examples", "Mean label", "Bias", "MAE", "Coverage (%)"],
        rows,
        heading_columns=1,
        notes=notes,
    )


def model_fit(results: ReportData[CompareResults]) -> Figure:
    """Plot the predicted against the true values, in a panel for each test domain."""
    titled_values = []
    for leaderboard in Leaderboard.of(results):
        values = LeftOutPredictions(leaderboard).values
        for domain in _weakest_domains(values, MOST_PANELS):
            title = join_labels(leaderboard.display_name(domain), leaderboard.heading)
            titled_values.append((title, values[values.held_out == domain]))

    # A partial report may have no predictions yet, and then gets one empty panel.
    figure, stacks = panels(len(titled_values) or 1, across=2 if len(titled_values) == 4 else 3)
    for (title, values), (axes,) in zip(titled_values, stacks, strict=False):
        # A domain's examples are in the order of their hashes, so the first are a random sample.
        sample = values.head(MOST_POINTS)
        opacity = float(np.clip(200 / len(sample), 0.25, 0.8))
        axes.scatter(sample.label, sample.predicted, s=7, c=BLUE, alpha=opacity, linewidths=0)
        plotted = sample[["label", "predicted"]].to_numpy()
        ends = [plotted.min(), plotted.max()]
        axes.plot(ends, ends, "--", color=BLACK, linewidth=0.8, label="no error")
        axes.locator_params(nbins=4)
        label(axes, title, "True value", "Predicted value")
    return figure


def model_residuals(results: ReportData[CompareResults]) -> Figure:
    """Plot the spread of each test domain's residuals, against the prediction interval."""
    left_outs = [LeftOutPredictions(leaderboard) for leaderboard in Leaderboard.of(results)]
    domains = [_weakest_domains(left_out.values, MOST_ROWS) for left_out in left_outs]
    display_name = results.units[0].display_name
    row_labels = [[shorten_name(display_name(name)) for name in names] for names in domains]
    figure, all_axes = labelled_row_panels(row_labels)
    for left_out, names, axes in zip(left_outs, domains, all_axes, strict=False):
        _plot_residuals(axes, left_out, names)
    return figure


def _plot_residuals(axes: Axes, left_out: LeftOutPredictions, domains: list[str]) -> None:
    values = left_out.values
    residuals = (values.predicted - values.label).groupby(values.held_out)
    quantiles = residuals.quantile([0.05, 0.25, 0.5, 0.75, 0.95]).unstack().loc[domains]
    rows = range(len(domains))
    half_width = left_out.interval.half_width

    axes.axvspan(-half_width, half_width, color="#EEEEEE", zorder=0, label="prediction interval")
    axes.axvline(0, color=BLACK, linewidth=0.8)
    axes.hlines(rows, quantiles[0.05], quantiles[0.95], BLACK, linewidth=1, label="middle 90%")
    axes.hlines(rows, quantiles[0.25], quantiles[0.75], BLUE, linewidth=5, label="middle half")
    axes.scatter(quantiles[0.5], rows, s=30, c=VERMILION, ec="white", zorder=3, label="median")
    axes.locator_params(axis="x", nbins=5)
    axes.set(title=left_out.leaderboard.heading, xlabel="Predicted value minus true value")


def _summarise_domains(values: pd.DataFrame) -> pd.DataFrame:
    """Return each test domain's number of examples, mean label, bias and MAE."""
    errors = values.predicted - values.label
    by_domain = values.assign(error=errors, distance=errors.abs()).groupby("held_out", sort=False)
    return by_domain.agg(
        examples=("label", "size"),
        mean_label=("label", "mean"),
        bias=("error", "mean"),
        mae=("distance", "mean"),
    )


def _weakest_domains(values: pd.DataFrame, count: int) -> list[str]:
    """Return at most this many test domains, those with the largest MAE, in their usual order."""
    errors = _summarise_domains(values).mae
    weakest = errors.nlargest(count).index
    return [domain for domain in errors.index if domain in weakest]
