"""Find a feature that is the label in another form, and so would give a perfect score.

Each column is tried alone. The domains are divided into two halves, and each row is given the label
that its nearest value has in the other half. This finds a code for the label in any order, and a
measurement from which the label was cut. A column that only tells patients or sites apart does not
carry over to other domains, and so is not found.

A category has no nearest value, so one that the other half lacks is given the commonest class. A
column with missing values is tried twice: on its values, and on where they are missing.
"""

import math
import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from dgflow.core.names import join_names
from dgflow.data.column_scores import (
    Integers,
    LabelledRows,
    Mask,
    Score,
    Scorer,
    label_of_each_value,
)
from dgflow.data.example import Reading
from dgflow.data.feature_sample import FeatureSample
from dgflow.data.messages import list_setting
from dgflow.data.readers.tables.table import column_key, column_keys

# A column is a code if it has no more than this many different values for each class.
CODE_VALUES_PER_CLASS = 2
# A column gives the label away if it makes no more than this share of the errors of guessing.
MAX_ERROR_OF_CODE = 0.1
MAX_ERROR_OF_MEASUREMENT = 0.06
# A column with a higher error than this is not looked at more closely.
MAX_ERROR_OF_CANDIDATE = 0.3
# If classes recur along a column, each band of values or category needs this many such rows.
MIN_ROWS_PER_BAND = 4
# The values of a column are tried only if this share of the rows have one.
MIN_SHARE_PRESENT = 0.5

# A column rivals another if its error is at most this multiple of the other's, plus this margin.
RIVAL_ERROR_FACTOR = 3
RIVAL_ERROR_MARGIN = 0.1
# Two columns whose correlation within the classes is higher than this measure the same thing.
MAX_CORRELATION_OF_RIVALS = 0.9


def check_label_leaks(sample: FeatureSample, reading: Reading) -> None:
    """Report the features that give the label away. The dataset must have several domains."""
    if len(np.unique(sample.labels)) < 2:
        return
    columns = np.ascontiguousarray(sample.features.T)
    rows = _describe_rows(sample)
    names = reading.feature_names or [f"column {index}" for index in range(len(columns))]
    categories = {
        index for index, column in enumerate(reading.feature_columns) if column.type == "category"
    }
    predictors, is_easy = _find_predictors(columns, categories, rows, _are_described(names))
    if is_easy:
        listed = join_names([f"'{names[index]}'" for index in predictors])
        reading.notes.add(
            f"the classes are easy to tell apart, even from a single column: {listed}"
        )
        predictors = []

    leaks = {*_find_one_hot(columns, rows), *_find_missing_for_one_class(columns, rows)}
    for index in predictors:
        # A category with many values for each class, such as a species, can be an honest cause.
        if index in categories and not _is_code(columns[index], rows):
            reading.warnings.add(
                f"the categorical column '{names[index]}' predicts the label almost perfectly. "
                "Check that it will be available at prediction time."
            )
        else:
            leaks.add(index)
    report_leaks([names[index] for index in sorted(leaks)], reading)


def report_leaks(leaks: Sequence[str], reading: Reading) -> None:
    """Stop the run for the columns that leak, and only warn of those that the user has kept."""
    kept_keys = column_keys(reading.keep_columns)
    kept = [name for name in leaks if column_key(name) in kept_keys]
    unexplained = [name for name in leaks if name not in kept]
    if kept:
        reading.warnings.add(_describe(kept))
    if not unexplained:
        return
    if reading.feature_names:
        to_ignore = list_setting("ignore_columns", reading.ignore_columns, unexplained)
        remedy = (
            "If that information is not available at prediction time, leave it out with "
            f"{to_ignore}."
        )
    else:
        remedy = (
            "If that information is not available at prediction time, save the features without "
            "it. Columns are numbered from 0."
        )
    reading.add_overridable_error("label_in_features", _describe(unexplained), remedy)


def _describe(names: Sequence[str]) -> str:
    """Return a message that these columns give the label away."""
    columns = join_names([f"'{name}'" for name in names])
    subject = f"the feature {columns} gives" if len(names) == 1 else f"the features {columns} give"
    return f"{subject} the label away, which suggests a leak"


def _are_described(names: Sequence[str]) -> bool:
    """Return whether the columns have real names, and not a numbered series such as f0, f1, f2."""
    prefixes = Counter(re.sub(r"\d+$", "", name) for name in names)
    return max(prefixes.values()) <= len(names) / 2


def _describe_rows(sample: FeatureSample) -> LabelledRows:
    """Return what is known of the sampled rows besides their features."""
    first_rows: dict[str, int] = {}
    units = np.arange(len(sample.labels))
    for row in np.flatnonzero(sample.groups != "").tolist():
        units[row] = first_rows.setdefault(sample.groups[row], row)

    domains_by_size = Counter(sample.domains[np.argsort(sample.labels, kind="stable")])
    first_half = {domain for domain, _ in domains_by_size.most_common()[::2]}
    return LabelledRows(
        labels=np.unique(sample.labels, return_inverse=True)[1],
        weights=sample.weights,
        units=units,
        in_first_half=np.array([domain in first_half for domain in sample.domains]),
    )


def _find_predictors(
    columns: NDArray[np.float32], categories: set[int], rows: LabelledRows, are_described: bool
) -> tuple[list[int], bool]:
    """Return the columns that predict the label alone, and whether the task is simply easy.

    It is easy if each of them has rivals, which measure something else and predict nearly as well.
    In an embedding one rival is enough. In a table with real names, which may hold several
    consequences of the label, half of the columns must be that good.
    """
    n_columns = len(columns)
    scorer_of_all_rows = Scorer(rows)
    errors = np.ones(n_columns)
    predictors = []
    for index, column in enumerate(columns):
        is_present = ~np.isnan(column)
        if is_present.mean() < MIN_SHARE_PRESENT:
            continue
        scorer = scorer_of_all_rows if is_present.all() else Scorer(rows.where(is_present))
        values = column[is_present]
        score = scorer.score(values, is_category=index in categories)
        errors[index] = score.error
        if _predicts_alone(values, index in categories, score, scorer.rows, n_columns):
            predictors.append(index)
    if not predictors:
        return [], False

    rivals_needed = max(1, math.ceil(n_columns / 2) - 1) if are_described else 1
    residuals = _scaled_residuals(columns.T, rows.labels)
    unrivalled = []
    for index in predictors:
        is_as_good = errors <= RIVAL_ERROR_FACTOR * errors[index] + RIVAL_ERROR_MARGIN
        correlations = residuals[:, index] @ residuals
        # A column that is constant within the classes has no correlation, and so has no rival.
        is_different = np.abs(correlations) < MAX_CORRELATION_OF_RIVALS
        if np.sum(is_as_good & is_different) < rivals_needed:
            unrivalled.append(index)
    return (unrivalled, False) if unrivalled else (predictors, True)


def _predicts_alone(
    column: NDArray[np.float32], is_category: bool, score: Score, rows: LabelledRows, n_columns: int
) -> bool:
    """Return whether a column with this score is a code for the label, or was cut to make it."""
    if score.error > MAX_ERROR_OF_CANDIDATE:
        return False
    if _is_code(column, rows):
        return score.is_within(MAX_ERROR_OF_CODE, n_columns)
    values, labels = label_of_each_value(column, rows.labels, rows.weights, is_category)
    if is_category:
        has_evidence = score.evidence >= MIN_ROWS_PER_BAND * len(values)
        return has_evidence and score.is_within(MAX_ERROR_OF_CODE, n_columns)

    # Half of a small table does not show exactly where a cut lies. If each class is one band of
    # values, the errors are therefore counted with the cuts that all rows give.
    n_bands = 1 + np.count_nonzero(np.diff(labels))
    if n_bands == len(np.unique(rows.labels)):
        is_wrong = labels[np.searchsorted(values, column)] != rows.labels
        class_sizes = np.bincount(rows.labels, rows.weights)
        guessing_errors = class_sizes.sum() - class_sizes.max()
        score = score._replace(error=rows.weights[is_wrong].sum() / guessing_errors)
    elif score.evidence < MIN_ROWS_PER_BAND * n_bands:
        return False
    return score.is_within(MAX_ERROR_OF_MEASUREMENT, n_columns)


def _is_code(column: NDArray[np.float32], rows: LabelledRows) -> bool:
    """Return whether a column has so few different values that they can only name the classes."""
    n_values = len(np.unique(column[~np.isnan(column)]))
    return bool(n_values <= CODE_VALUES_PER_CLASS * (rows.labels.max() + 1))


def _scaled_residuals(features: NDArray[np.float32], labels: Integers) -> NDArray[np.float64]:
    """Return ranks within the classes, scaled so that two columns' product is their correlation."""
    residuals = np.zeros(features.shape)
    for index, column in enumerate(features.T):
        ranks = np.searchsorted(np.sort(column), column)
        class_means = np.bincount(labels, ranks) / np.bincount(labels)
        residuals[:, index] = ranks - class_means[labels]
    with np.errstate(invalid="ignore"):
        return residuals / np.linalg.norm(residuals, axis=0)


def _find_one_hot(columns: NDArray[np.float32], rows: LabelledRows) -> list[int]:
    """Return the columns of two values that each say whether a row is of one particular class."""
    if rows.labels.max() < 2:
        return []  # With two classes, such a column is a code for the label.
    scores = {}
    for index, column in enumerate(columns):
        is_highest = column == np.fmax.reduce(column)
        is_lowest = column == np.fmin.reduce(column)
        is_present = ~np.isnan(column)
        if is_present.mean() >= MIN_SHARE_PRESENT and np.all(
            (is_highest ^ is_lowest) == is_present
        ):
            scores[index] = _score_flag(is_highest[is_present], rows.where(is_present))
    return _convincing_flags(scores, len(columns))


def _find_missing_for_one_class(columns: NDArray[np.float32], rows: LabelledRows) -> list[int]:
    """Return the columns that are missing for one class only, or for all classes but one."""
    scores = {}
    for index, is_missing in enumerate(np.isnan(columns)):
        if is_missing.any() and not is_missing.all():
            scores[index] = _score_flag(is_missing, rows)
    return _convincing_flags(scores, len(columns))


def _score_flag(flag: Mask, rows: LabelledRows) -> Score:
    """Return how well a flag tells one class from the rest, for the class that it suits best."""
    scores = [Score()]
    for has_value in (flag, ~flag):
        label = np.bincount(rows.labels[has_value], rows.weights[has_value]).argmax()
        is_of_class = rows.labels == label
        guessing_errors = min(rows.weights @ is_of_class, rows.weights @ ~is_of_class)
        if rows.weights @ (has_value != is_of_class) <= MAX_ERROR_OF_CANDIDATE * guessing_errors:
            one_against_rest = rows._replace(labels=is_of_class.astype(np.intp))
            scores.append(Scorer(one_against_rest).score(flag.astype(np.float32)))
    return min(scores)


def _convincing_flags(scores: dict[int, Score], n_columns: int) -> list[int]:
    """Return the columns whose flags mark a class too well for that to be chance."""
    if not any(score.is_within(MAX_ERROR_OF_CODE, n_columns) for score in scores.values()):
        return []
    # Beside one such column, that of a small class is no accident either.
    return [index for index, score in scores.items() if score.error <= MAX_ERROR_OF_CODE]
