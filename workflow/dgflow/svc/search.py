"""The search for C, which the study `linear`, the method `linear` and `DomainSVCCV` all use."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from dgflow.evaluation.cross_validation import Fold, Indices, ValidationResult, cross_validate
from dgflow.evaluation.metrics import Labels
from dgflow.evaluation.tasks import Classification
from dgflow.evaluation.temperature import Floats
from dgflow.svc.path import FittedPath, Svc, fit_path, ignore_progress
from dgflow.svc.solver import OnProgress, Solution

N_ADDED_AT_ONCE = 4
NEGLIGIBLE_GAIN = 1e-4


class PathFitter:
    """Fits paths of C on subsets of one set of examples.

    Parameters
    ----------
    features : array of shape (examples, features)
    labels : array of shape (examples,)
        Class numbers, from 0.
    svc : Svc
        The loss and the solver.

    Attributes
    ----------
    unconverged : set of float
        The values of C at which the solver has failed to converge in any fit so far.
    on_progress : callable
        Is called during each fit, as `fit_path` describes.
    """

    def __init__(self, features: Floats, labels: Labels, svc: Svc) -> None:
        self.features = features
        self.labels = labels
        self.svc = svc
        self.n_classes = int(labels.max()) + 1
        self.unconverged: set[float] = set()
        self.on_progress: OnProgress = ignore_progress
        self._ends_by_rows: dict[bytes, Solution] = {}

    def expect_folds(self, folds: Sequence[Fold]) -> None:
        """Do nothing, because the SVC's folds have no work to share, unlike ridge regression's."""

    def fit(self, rows: Indices, cs: Floats) -> FittedPath:
        """Fit a model on these rows for each C. A widened grid continues the rows' last path."""
        key = rows.tobytes()
        start = self._ends_by_rows.get(key)
        path = fit_path(self.features, self.labels, rows, cs, self.svc, self.on_progress, start)
        self._ends_by_rows[key] = path.end
        self.unconverged.update(cs[~path.converged].tolist())
        return path

    def has_converged(self, cs: Floats) -> list[bool]:
        """Return whether each C has converged in every fit so far."""
        return [c not in self.unconverged for c in cs.tolist()]

    def fit_and_predict(self, fold: Fold, cs: Floats) -> Iterator[Floats]:
        """Yield, for each C, the scores of the fold's validation rows for every class."""
        path = self.fit(fold.train, cs)
        features = self.features[fold.validation]
        for coef, intercept in zip(path.coef, path.intercept, strict=True):
            scores = np.full((len(fold.validation), self.n_classes), -np.inf)
            scores[:, path.classes] = features @ coef.T.astype(features.dtype) + intercept
            yield scores

    def cross_validate(self, folds: Sequence[Fold], cs: Floats) -> list[ValidationResult]:
        """Return the accuracy of each C on each fold."""
        task = Classification(self.n_classes)
        fit_and_predict = partial(self.fit_and_predict, cs=cs)
        return cross_validate(fit_and_predict, folds, self.labels, task, [task.default_metric])


def fold_accuracies(results: Sequence[ValidationResult]) -> Floats:
    """Return the results of `PathFitter.cross_validate` as an array of shape (folds, Cs)."""
    by_c = [[values["accuracy"] for values in result.by_group] for result in results]
    return np.ascontiguousarray(np.transpose(np.array(by_c)))


def values_beyond_grid(log2_c: Sequence[int], scores: Floats) -> list[int]:
    """Return the values of log₂ C to try next, if the best one may lie outside the grid.

    Parameters
    ----------
    log2_c : sequence of int
        The grid so far, in ascending order.
    scores : array
        The validation score at each value. Greater is better, and 1 is perfect.
    """
    if len(log2_c) < 2:
        return []
    best = scores.max()
    rises_to_low_end = scores[0] == best and best > scores[1] + NEGLIGIBLE_GAIN
    rises_to_high_end = scores[-1] == best and best > scores[-2] + NEGLIGIBLE_GAIN
    # Where every C is too small to learn anything, they all score alike.
    is_flat = np.ptp(scores) < NEGLIGIBLE_GAIN and best < 1 - NEGLIGIBLE_GAIN

    values = []
    if rises_to_low_end:
        values += _continue_grid(log2_c[1], log2_c[0])
    if rises_to_high_end or is_flat:
        values += _continue_grid(log2_c[-2], log2_c[-1])
    return values


def _continue_grid(next_to_last: int, last: int) -> list[int]:
    step = last - next_to_last
    return [last + step * count for count in range(1, N_ADDED_AT_ONCE + 1)]
