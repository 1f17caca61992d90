"""Choosing C by cross-validation."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dgflow.evaluation.temperature import ROWS_FOR_TEMPERATURE, fitted_temperature
from dgflow.svc.line_search import Floats
from dgflow.svc.path import FittedPath, Indices, Svc, fit_path

LARGEST_EXPONENT = 30
ADDED_AT_ONCE = 4
NEGLIGIBLE_GAIN = 1e-4


class ChosenC(NamedTuple):
    place: int
    accuracies: Floats
    temperature: float
    """Fitted on the folds' scores at that C."""


class PathFitter:
    """Fits paths on subsets of one set of examples, and remembers any C that did not converge."""

    def __init__(self, x: Floats, y: NDArray[Any], cs: Floats, svc: Svc) -> None:
        self.x, self.y, self.cs, self.svc = x, y, cs, svc
        self.converged = np.ones(len(cs), bool)

    def fit(self, rows: Indices) -> FittedPath:
        fitted = fit_path(self.x, self.y, rows, self.cs, self.svc)
        self.converged &= fitted.converged
        return fitted

    def cross_validate(self, rows: Indices, folds: NDArray[Any]) -> Floats:
        """The accuracy at each C on each fold, of shape (folds, Cs). `folds` goes with `rows`."""
        return np.array(
            [path.accuracy(self.x, self.y, out) for path, out in self._each(rows, folds)]
        )

    def choose(self, rows: Indices, folds: NDArray[Any]) -> ChosenC:
        """As `cross_validate`, for labels that are numbered from 0."""
        accuracies, scores, labels = [], [], []
        stride = 1 + len(rows) // ROWS_FOR_TEMPERATURE
        for path, out in self._each(rows, folds):
            accuracies.append(path.accuracy(self.x, self.y, out))
            sample = out[::stride]
            scores.append(np.full((len(sample), len(self.cs), self.y.max() + 1), -np.inf, "f4"))
            scores[-1][..., path.classes] = path.scores(self.x[sample])
            labels.append(self.y[sample])
        best = best_index(np.mean(accuracies, axis=0))
        at_best = np.concatenate([each[:, best] for each in scores])
        return ChosenC(best, np.array(accuracies), fitted_temperature(at_best, np.hstack(labels)))

    def _each(self, rows: Indices, folds: NDArray[Any]) -> Iterator[tuple[FittedPath, Indices]]:
        for fold in np.unique(folds):
            yield self.fit(rows[folds != fold]), rows[folds == fold]


def best_index(scores: Floats) -> int:
    """The first of the best, so that ties go to the smaller C; rounding does not break one."""
    return int(np.argmax(scores >= scores.max() - 1e-12))


def beyond_edges(log2_c: Sequence[int], scores: Floats) -> list[int]:
    """The values to try next, if the best C may lie outside the grid. A perfect score is 1."""
    if len(log2_c) < 2:
        return []
    wanted = []
    # Where every C is too small to learn, all score alike.
    is_flat = np.ptp(scores) < NEGLIGIBLE_GAIN and scores.max() < 1 - NEGLIGIBLE_GAIN
    for edge, inner in ((0, 1), (-1, -2)):
        is_rising = scores[edge] == scores.max() > scores[inner] + NEGLIGIBLE_GAIN
        if is_rising or (is_flat and edge == -1):
            step = log2_c[edge] - log2_c[inner]
            wanted += [log2_c[edge] + step * count for count in range(1, 1 + ADDED_AT_ONCE)]
    return wanted
