"""Find features that give away a numeric label: a copy in other units, or parts that sum to it."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dgflow.data.example import Reading
from dgflow.data.feature_sample import FeatureSample
from dgflow.data.label_leaks import MIN_SHARE_PRESENT, report_leaks
from dgflow.data.parsing.cells import to_numbers

Floats = NDArray[np.float64]

# With fewer different labels, a column could be in their order by chance.
MIN_DIFFERENT_LABELS = 13
# These are rank correlations with the label. The first stops a run, and the second is a warning.
CORRELATION_OF_COPY = 0.9999
CORRELATION_OF_RELATIVE = 0.93
MOST_PARTS = 4
MIN_SHARE_OF_PART = 0.9
# Parts sum to the label if what is left has this share of the label's standard deviation.
ROUNDING_OF_SUM = 1e-3


def check_amount_leaks(sample: FeatureSample, decimal_mark: str, reading: Reading) -> None:
    """Report the features that give a numeric label away, and warn of those that nearly do."""
    if len(np.unique(sample.labels)) < MIN_DIFFERENT_LABELS:
        return
    labels = to_numbers(pa.array(sample.label_names), decimal_mark)
    columns = sample.features.T.astype(np.float64)
    names = reading.feature_names or [f"column {index}" for index in range(len(columns))]

    correlations = np.array([abs(_rank_correlation(column, labels)) for column in columns])
    leaks = np.flatnonzero(correlations > CORRELATION_OF_COPY).tolist()
    leaks = leaks or _parts_of_sum(columns, labels)
    report_leaks([names[index] for index in sorted(leaks)], reading)
    if reading.feature_names and not leaks and correlations.max() > CORRELATION_OF_RELATIVE:
        reading.warnings.add(
            f"the feature '{names[correlations.argmax()]}' predicts the label almost perfectly "
            f"(rank correlation {correlations.max():.2f}). Check that it will be available at "
            "prediction time."
        )


def _rank_correlation(column: Floats, labels: Floats) -> float:
    """Return Spearman's correlation over the rows that have a value, or 0 if few have one."""
    is_present = ~np.isnan(column)
    if is_present.mean() < MIN_SHARE_PRESENT or is_present.sum() < MIN_DIFFERENT_LABELS:
        return 0.0
    column_ranks = _mean_ranks(column[is_present])
    label_ranks = _mean_ranks(labels[is_present])
    with np.errstate(invalid="ignore", divide="ignore"):
        return float(np.nan_to_num(np.corrcoef(column_ranks, label_ranks)[0, 1]))


def _mean_ranks(values: Floats) -> Floats:
    """Return each value's rank, where equal values share the mean of their ranks."""
    ordered = np.sort(values)
    return (ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")) / 2


def _parts_of_sum(columns: Floats, labels: Floats) -> list[int]:
    """Return a few columns whose sum or difference is the label, or an empty list.

    They are found by forward selection: each step takes the column that best explains what the
    earlier ones leave unexplained.
    """
    # Columns that are nearly complete are tried on the rows that have them all.
    usable = np.flatnonzero(np.isfinite(columns).mean(axis=1) >= MIN_SHARE_OF_PART)
    is_complete = np.isfinite(columns[usable]).all(axis=0)
    if is_complete.sum() < MIN_DIFFERENT_LABELS:
        return []
    columns = columns[:, is_complete]
    labels = labels[is_complete]

    unexplained = labels - labels.mean()
    remainders = columns[usable] - columns[usable].mean(axis=1, keepdims=True)
    parts: list[int] = []
    for _ in range(min(MOST_PARTS, len(usable))):
        lengths = np.linalg.norm(remainders, axis=1, keepdims=True)
        directions = np.divide(
            remainders, lengths, where=lengths > 0, out=np.zeros_like(remainders)
        )
        best = int(np.abs(directions @ unexplained).argmax())
        parts.append(int(usable[best]))
        unexplained -= (directions[best] @ unexplained) * directions[best]
        remainders -= np.outer(remainders @ directions[best], directions[best])
        remainders[best] = 0

    if not parts:
        return []
    weights = np.linalg.lstsq(columns[parts].T, labels)[0].round().clip(-1, 1)
    if np.abs(weights @ columns[parts] - labels).mean() > ROUNDING_OF_SUM * labels.std():
        return []
    return [part for part, weight in zip(parts, weights, strict=True) if weight]
