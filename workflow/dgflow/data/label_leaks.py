"""Find a feature that is the label in another form, and so would give a perfect score.

Each column is tried alone. The domains are divided into two halves, and each row is given the label
that its nearest value has in the other half. This finds a code for the label in any order, and a
measurement from which the label was cut. A column that only tells patients or sites apart does not
carry over to other domains, and so is not found.
"""

import math
import random
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dgflow.core.names import join_names
from dgflow.data.example import Example, Reading
from dgflow.data.messages import list_setting
from dgflow.data.readers.table import column_key, column_keys
from dgflow.data.rows import Rows

# The sample holds this many values, within these bounds on its number of rows.
VALUES_SAMPLED = 2_000_000
MIN_ROWS_SAMPLED = 400
MAX_ROWS_SAMPLED = 20_000

# A column is a code if it has no more than this many different values for each class.
CODE_VALUES_PER_CLASS = 2
# A column gives the label away if it makes no more than this share of the errors of guessing.
MAX_ERROR_OF_CODE = 0.1
MAX_ERROR_OF_MEASUREMENT = 0.06
# A column with a higher error than this is not looked at more closely.
MAX_ERROR_OF_CANDIDATE = 0.3
# Chance is ruled out if guessing gets this many rows wrong, and one more for each doubling of the
# number of columns.
MIN_ROWS_AGAINST_CHANCE = 8
# If classes recur along a column, each band of values needs this many such rows.
MIN_ROWS_PER_BAND = 4

# A column rivals another if its error is at most this multiple of the other's, plus this margin.
RIVAL_ERROR_FACTOR = 3
RIVAL_ERROR_MARGIN = 0.1
# Two columns whose correlation within the classes is higher than this measure the same thing.
MAX_CORRELATION_OF_RIVALS = 0.9

Integers = NDArray[np.intp]


@dataclass
class _ClassSample:
    """A random sample of one class, which holds one in `step` of its examples."""

    examples: list[Example] = field(default_factory=list)
    step: int = 1


class FeatureSample:
    """A sample of a dataset's feature vectors, which has a bounded size and keeps rare classes."""

    def __init__(self) -> None:
        self.classes: dict[str, _ClassSample] = {}
        self._n_rows = 0
        # Taking every second row could miss a domain, as a table may list the domains in turn.
        self._random = random.Random(0)

    @property
    def examples(self) -> list[Example]:
        """The sampled examples, class by class."""
        return [example for one_class in self.classes.values() for example in one_class.examples]

    def add(self, rows: Rows) -> None:
        """Offer a batch of rows to the sample."""
        for example in rows.examples():
            self._add(example)

    def _add(self, example: Example) -> None:
        """Offer an example to the sample. Images are passed over."""
        if not isinstance(example.content, np.ndarray):
            return
        max_rows = min(
            max(VALUES_SAMPLED // len(example.content), MIN_ROWS_SAMPLED), MAX_ROWS_SAMPLED
        )
        if example.label not in self.classes:
            # Each class needs room for several rows.
            if len(self.classes) >= max_rows // 4:
                return
            self.classes[example.label] = _ClassSample()

        sample = self.classes[example.label]
        if self._random.randrange(sample.step) == 0:
            # A row of an array is a view, which would keep its whole file in memory.
            sample.examples.append(replace(example, content=example.content.copy()))
            self._n_rows += 1
        if self._n_rows > max_rows:
            self._halve_largest_class()

    def _halve_largest_class(self) -> None:
        largest = max(self.classes.values(), key=lambda sample: len(sample.examples))
        n_dropped = len(largest.examples) // 2
        self._random.shuffle(largest.examples)
        del largest.examples[:n_dropped]
        self._n_rows -= n_dropped
        largest.step *= 2


class _Rows(NamedTuple):
    """What is known of the sampled rows besides their features. Each array has an entry per row.

    Attributes
    ----------
    labels : array of int
        The number of the row's class.
    weights : array of int
        The number of the dataset's rows that the row stands for.
    units : array of int
        A number that the rows of one group share.
    in_first_half : array of bool
        Whether the row's domain is in the first half.
    """

    labels: Integers
    weights: Integers
    units: Integers
    in_first_half: NDArray[np.bool_]


class _Score(NamedTuple):
    """How well one column predicts the labels.

    Attributes
    ----------
    error : float
        Its errors, as a share of those made by always guessing the commonest class.
    evidence : int
        The number of independent rows that such guessing gets wrong.
    """

    error: float
    evidence: int

    def is_within(self, max_error: float, n_columns: int) -> bool:
        """Return whether the error is small, and would still be if one more row were wrong."""
        if self.evidence < MIN_ROWS_AGAINST_CHANCE + math.log2(n_columns):
            return False
        return self.error + 1 / self.evidence <= max_error


def check_label_leaks(sample: FeatureSample, reading: Reading) -> None:
    """Report the features that give the label away. The dataset must have several domains."""
    if len(sample.classes) < 2:
        return
    features, rows = _to_arrays(sample)
    names = reading.feature_names or [f"column {index}" for index in range(features.shape[1])]
    predictors, is_easy = _find_predictors(features, rows, _are_described(names))
    if is_easy:
        columns = join_names([f"'{names[index]}'" for index in predictors])
        reading.notes.add(f"the classes are easy to tell apart, even by one column: {columns}")
        predictors = []

    leaks = [names[index] for index in sorted({*predictors, *_find_one_hot(features, rows)})]
    kept_keys = column_keys(reading.keep_columns)
    kept = [name for name in leaks if column_key(name) in kept_keys]
    unexplained = [name for name in leaks if name not in kept]
    if kept:
        reading.warnings.add(_describe(kept))
    if not unexplained:
        return
    if reading.feature_names:
        to_ignore = list_setting("ignore_columns", reading.ignore_columns, unexplained)
        remedy = f"Drop what is not known in advance with {to_ignore}."
    else:
        remedy = "Columns count from 0. Save the features without what is not known in advance."
    reading.add_overridable_error("label_in_features", _describe(unexplained), remedy)


def _describe(names: Sequence[str]) -> str:
    """Return a message that these columns give the label away."""
    columns = join_names([f"'{name}'" for name in names])
    subject = f"the feature {columns} gives" if len(names) == 1 else f"the features {columns} give"
    return f"{subject} the label away, as a copy of it in another form would"


def _are_described(names: Sequence[str]) -> bool:
    """Return whether the columns have real names, and not a numbered series such as f0, f1, f2."""
    prefixes = Counter(re.sub(r"\d+$", "", name) for name in names)
    return max(prefixes.values()) <= len(names) / 2


def _to_arrays(sample: FeatureSample) -> tuple[NDArray[np.float32], _Rows]:
    """Return the sample's features, of shape (rows, columns), and the rest of its rows."""
    classes = list(sample.classes.values())
    examples = sample.examples
    labels = np.repeat(np.arange(len(classes)), [len(one_class.examples) for one_class in classes])
    steps = np.array([one_class.step for one_class in classes])
    groups = [example.group or f"row {index}" for index, example in enumerate(examples)]

    domains_by_size = Counter(example.domain for example in examples).most_common()
    first_half = {domain for domain, _ in domains_by_size[::2]}
    rows = _Rows(
        labels=labels,
        weights=steps[labels],
        units=np.unique(groups, return_inverse=True)[1],
        in_first_half=np.array([example.domain in first_half for example in examples]),
    )
    return np.array([example.content for example in examples]), rows


def _find_predictors(
    features: NDArray[np.float32], rows: _Rows, are_described: bool
) -> tuple[list[int], bool]:
    """Return the columns that predict the label alone, and whether the task is simply easy.

    It is easy if each of them has rivals, which measure something else and predict nearly as well.
    In an embedding one rival is enough. In a table with real names, which may hold several
    consequences of the label, half of the columns must be that good.
    """
    n_columns = features.shape[1]
    scores = _score_columns(features, rows)
    predictors = [
        index
        for index, score in enumerate(scores)
        if _predicts_alone(features[:, index], score, rows, n_columns)
    ]
    if not predictors:
        return [], False

    errors = np.array([score.error for score in scores])
    rivals_needed = max(1, math.ceil(n_columns / 2) - 1) if are_described else 1
    residuals = _scaled_residuals(features, rows.labels)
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
    column: NDArray[np.float32], score: _Score, rows: _Rows, n_columns: int
) -> bool:
    """Return whether a column with this score is a code for the label, or was cut to make it."""
    if score.error > MAX_ERROR_OF_CANDIDATE:
        return False
    n_classes = rows.labels.max() + 1
    values, labels = _label_of_each_value(column, rows.labels, rows.weights)
    if len(values) <= CODE_VALUES_PER_CLASS * n_classes:
        return score.is_within(MAX_ERROR_OF_CODE, n_columns)

    # Half of a small table does not show exactly where a cut lies. If each class is one band of
    # values, the errors are therefore counted with the cuts that all rows give.
    n_bands = 1 + np.count_nonzero(np.diff(labels))
    if n_bands == n_classes:
        is_wrong = labels[np.searchsorted(values, column)] != rows.labels
        class_sizes = np.bincount(rows.labels, rows.weights)
        guessing_errors = class_sizes.sum() - class_sizes.max()
        score = score._replace(error=rows.weights[is_wrong].sum() / guessing_errors)
    elif score.evidence < MIN_ROWS_PER_BAND * n_bands:
        return False
    return score.is_within(MAX_ERROR_OF_MEASUREMENT, n_columns)


def _scaled_residuals(features: NDArray[np.float32], labels: Integers) -> NDArray[np.float64]:
    """Return ranks within the classes, scaled so that two columns' product is their correlation."""
    residuals = np.zeros(features.shape)
    for index, column in enumerate(features.T):
        ranks = np.searchsorted(np.sort(column), column)
        class_means = np.bincount(labels, ranks) / np.bincount(labels)
        residuals[:, index] = ranks - class_means[labels]
    with np.errstate(invalid="ignore"):
        return residuals / np.linalg.norm(residuals, axis=0)


def _find_one_hot(features: NDArray[np.float32], rows: _Rows) -> list[int]:
    """Return the columns of two values that each say whether a row is of one particular class."""
    if rows.labels.max() < 2:
        return []  # With two classes, such a column is a code for the label.
    scores = {}
    for index, column in enumerate(features.T):
        is_highest = column == column.max()
        if is_highest.all() or not np.all(is_highest | (column == column.min())):
            continue
        # Of the two values, one may occur in a single class.
        candidates = []
        for has_value in (is_highest, ~is_highest):
            label = np.bincount(rows.labels[has_value], rows.weights[has_value]).argmax()
            one_against_rest = rows._replace(labels=(rows.labels == label).astype(np.intp))
            candidates += _score_columns(column[:, None], one_against_rest)
        scores[index] = min(candidates)

    if not any(score.is_within(MAX_ERROR_OF_CODE, features.shape[1]) for score in scores.values()):
        return []
    # Beside one such column, that of a small class is no accident either.
    return [index for index, score in scores.items() if score.error <= MAX_ERROR_OF_CODE]


def _score_columns(features: NDArray[np.float32], rows: _Rows) -> list[_Score]:
    """Score each column, on the rows whose class occurs in both halves of the domains."""
    first_half = rows.in_first_half
    shared_labels = np.intersect1d(rows.labels[first_half], rows.labels[~first_half])
    if len(shared_labels) < 2:
        return [_Score(error=1.0, evidence=0)] * features.shape[1]
    is_shared = np.isin(rows.labels, shared_labels)
    commonest = np.bincount(rows.labels[is_shared], rows.weights[is_shared]).argmax()
    is_guessed_wrongly = is_shared & (rows.labels != commonest)
    guessing_errors = rows.weights[is_guessed_wrongly].sum()
    evidence = len(np.unique(rows.units[is_guessed_wrongly]))

    halves = (is_shared & first_half, is_shared & ~first_half)
    scores = []
    for column in features.T:
        errors = 0
        for train, test in (halves, halves[::-1]):
            values, labels = _label_of_each_value(
                column[train], rows.labels[train], rows.weights[train]
            )
            midpoints = values[:-1] / 2 + values[1:] / 2
            y_pred = labels[np.searchsorted(midpoints, column[test])]
            errors += rows.weights[test][y_pred != rows.labels[test]].sum()
        scores.append(_Score(errors / guessing_errors, evidence))
    return scores


def _label_of_each_value(
    column: NDArray[np.float32], labels: Integers, weights: Integers
) -> tuple[NDArray[Any], Integers]:
    """Return a column's different values in rising order, and the commonest label of each."""
    values, value_numbers, counts = np.unique(column, return_inverse=True, return_counts=True)
    n_labels = labels.max() + 1
    pairs, pair_numbers = np.unique(value_numbers * n_labels + labels, return_inverse=True)
    pair_values, pair_labels = np.divmod(pairs, n_labels)
    # The pairs are sorted by value and then by weight, so that each value's last pair wins.
    order = np.lexsort((np.bincount(pair_numbers, weights), pair_values))
    last_pairs = np.cumsum(np.bincount(pair_values)) - 1
    winners = pair_labels[order[last_pairs]]

    # A single row between two values that agree is taken for a mistake.
    is_stray = (counts[1:-1] == 1) & (winners[:-2] == winners[2:])
    winners[1:-1] = np.where(is_stray, winners[:-2], winners[1:-1])
    return values, winners
