"""Fitting of ridge regression for a list of values of C, on subsets of one set of examples."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from dgflow.evaluation.cross_validation import Fold, Indices
from dgflow.evaluation.temperature import Floats
from dgflow.ridge.forms import DualForm, Form, PrimalForm, RidgePath, SparseForm
from dgflow.svc.path import ignore_progress
from dgflow.svc.solver import OnProgress

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class RidgeFitter:
    """Fits paths of C on subsets of one set of examples, as `PathFitter` does for the SVC.

    Parameters
    ----------
    features : array or CSR matrix of shape (examples, features)
    labels : array of shape (examples,)

    Attributes
    ----------
    unconverged : set of float
        The values of C at which any fit so far has failed to converge.
    on_progress : callable
        Is called after each fit, with the number of values of C.
    """

    def __init__(self, features: "Floats | csr_array", labels: Floats) -> None:
        self.features = features
        self.labels = np.asarray(labels, dtype=np.float64)
        self.unconverged: set[float] = set()
        self.on_progress: OnProgress = ignore_progress
        self.expect_folds([])

    def expect_folds(self, folds: Sequence[Fold]) -> None:
        """Let the fits of these folds share their work. Results change only by rounding."""
        self._form: Form
        n_examples, n_features = self.features.shape
        n_training_rows = max((len(fold.train) for fold in folds), default=n_examples)
        if not isinstance(self.features, np.ndarray):
            self._form = SparseForm(self.features, self.labels)
        elif n_features > n_training_rows:
            self._form = DualForm(self.features, self.labels, folds)
        else:
            self._form = PrimalForm(self.features, self.labels, folds)

    def fit(self, rows: Indices, cs: Floats) -> RidgePath:
        """Fit a model on these rows for each C. No row may be listed twice."""
        path = self._form.fit(rows, alphas=len(rows) / cs)
        self._record(cs, path.converged)
        return path

    def has_converged(self, cs: Floats) -> list[bool]:
        """Return whether each C has converged in every fit so far."""
        return [c not in self.unconverged for c in cs.tolist()]

    def fit_and_predict(self, fold: Fold, cs: Floats) -> Iterator[Floats]:
        """Yield, for each C, the predictions for the fold's validation rows, as one column."""
        predictions = self._form.fit_and_predict(fold, alphas=len(fold.train) / cs)
        self._record(cs, predictions.converged)
        for values in predictions.values.T:
            yield values[:, None]

    def _record(self, cs: Floats, converged: NDArray[np.bool_]) -> None:
        """Note that a model has been fitted at each C."""
        self.unconverged.update(cs[~converged].tolist())
        self.on_progress(len(cs))
