"""Score how well one column predicts the labels in domains that it was not fitted on."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

# Chance is ruled out if guessing gets this many rows wrong, and one more for each doubling of the
# number of columns.
MIN_ROWS_AGAINST_CHANCE = 8
# Along a useless column, the label changes about as often as guessing is wrong. A column is scored
# only if it changes less than this share as often, which saves most of the work.
MAX_LABEL_CHANGES = 0.6

Integers = NDArray[np.intp]
Mask = NDArray[np.bool_]


class LabelledRows(NamedTuple):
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
    in_first_half: Mask

    def where(self, is_wanted: Mask) -> "LabelledRows":
        """Return some of the rows."""
        return LabelledRows._make(array[is_wanted] for array in self)


class Score(NamedTuple):
    """How well one column predicts the labels.

    Attributes
    ----------
    error : float
        Its errors, as a share of those made by always guessing the commonest class.
    evidence : int
        The number of independent rows that such guessing gets wrong.
    """

    error: float = 1.0
    evidence: int = 0

    def is_within(self, max_error: float, n_columns: int) -> bool:
        """Return whether the error is small, and would still be if one more row were wrong."""
        if self.evidence < MIN_ROWS_AGAINST_CHANCE + math.log2(n_columns):
            return False
        return self.error + 1 / self.evidence <= max_error


class Scorer:
    """This scores columns, on the rows whose class occurs in both halves of the domains."""

    def __init__(self, rows: LabelledRows) -> None:
        self.rows = rows
        first_half = rows.in_first_half
        shared_labels = np.intersect1d(rows.labels[first_half], rows.labels[~first_half])
        self._is_shared = np.isin(rows.labels, shared_labels)
        self._commonest = np.bincount(rows.labels, rows.weights * self._is_shared).argmax()
        is_guessed_wrongly = self._is_shared & (rows.labels != self._commonest)
        self._guessing_errors = rows.weights[is_guessed_wrongly].sum()
        self._evidence = np.count_nonzero(np.bincount(rows.units[is_guessed_wrongly]))

    def score(self, column: NDArray[np.float32], is_category: bool = False) -> Score:
        """Score a column without missing values, by predicting each half from the other."""
        if not self._guessing_errors:
            return Score()
        labels = self.rows.labels
        weights = self.rows.weights
        order = np.argsort(column)
        order = order.compress(self._is_shared[order])
        changes = np.flatnonzero(np.diff(labels[order]))
        weights_of_changes = np.minimum(weights[order[changes]], weights[order[changes + 1]])
        if weights_of_changes.sum() > MAX_LABEL_CHANGES * self._guessing_errors:
            return Score()

        is_first = self.rows.in_first_half[order]
        halves = (order.compress(is_first), order.compress(~is_first))
        errors = 0
        for train, test in (halves, halves[::-1]):
            values, value_labels = label_of_each_value(
                column[train], labels[train], weights[train], is_category
            )
            nearest = np.searchsorted(values[:-1] / 2 + values[1:] / 2, column[test])
            y_pred = value_labels[nearest]
            if is_category:
                y_pred = np.where(values[nearest] == column[test], y_pred, self._commonest)
            errors += weights[test] @ (y_pred != labels[test])
        return Score(errors / self._guessing_errors, int(self._evidence))


def label_of_each_value(
    column: NDArray[np.float32], labels: Integers, weights: Integers, is_category: bool
) -> tuple[NDArray[Any], Integers]:
    """Return a column's different values in rising order, and the commonest label of each."""
    # Stable sorts are fast on the sorted columns that `Scorer` passes.
    order = np.argsort(column, kind="stable")
    ascending = column[order]
    is_new_value = np.r_[True, ascending[1:] != ascending[:-1]]
    value_numbers = np.cumsum(is_new_value) - 1

    # Each pair of a value and a label has one number, which collects the weights of its rows.
    n_labels = labels.max() + 1
    pairs = value_numbers * n_labels + labels[order]
    pair_order = np.argsort(pairs, kind="stable")
    is_new_pair = np.diff(pairs[pair_order], prepend=-1) > 0
    pair_numbers = np.cumsum(is_new_pair) - 1
    order = order[pair_order]
    pair_weights = np.bincount(pair_numbers, weights[order]).astype(np.intp)[pair_numbers]

    # A vote holds the label in its lowest digit, so the highest vote names the heaviest label.
    votes = np.zeros(value_numbers[-1] + 1, np.intp)
    np.maximum.at(votes, value_numbers, pair_weights * n_labels + labels[order])
    winners = votes % n_labels

    if not is_category:
        # A single row between two values that agree is taken for a mistake.
        is_stray = (np.bincount(value_numbers)[1:-1] == 1) & (winners[:-2] == winners[2:])
        winners[1:-1] = np.where(is_stray, winners[:-2], winners[1:-1])
    return ascending[is_new_value], winners
