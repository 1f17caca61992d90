"""Three ways to fit ridge regression, which suit tall, wide and sparse matrices of features.

With the features X and the labels y centred on the training rows, the weights are

    w = (XᵀX + αI)⁻¹ Xᵀy = Xᵀ (XXᵀ + αI)⁻¹ y.

Centring is what leaves the intercept unpenalised. The first expression is the primal form, and the
second is the dual form. All arithmetic is in float64.

A form is told which folds are coming, so that they can share work. It never reads a row that no
fit trains on, so a test domain cannot change a model even by rounding.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dgflow.evaluation.cross_validation import Fold, Indices
from dgflow.evaluation.temperature import Floats
from dgflow.ridge.moments import Moments
from dgflow.ridge.shifted_systems import Solutions, solve_by_decomposition, solve_by_iteration
from dgflow.svc.path import ROWS_PER_BLOCK

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MAX_BYTES_OF_SHARED_MOMENTS = 2**28
# Columns are converted to float64 in blocks of this size, to save memory.
COLUMNS_PER_BLOCK = 1024


class RidgePath(NamedTuple):
    """One fitted linear model for each strength of regularisation.

    Attributes
    ----------
    coef : array of shape (strengths, features)
    intercept : array of shape (strengths,)
    converged : boolean array of shape (strengths,)
    """

    coef: Floats
    intercept: Floats
    converged: NDArray[np.bool_]

    def predict(self, x: "Floats | csr_array", rows: Indices) -> Floats:
        """Return the predictions for these rows of `x`, with the shape (rows, strengths)."""
        predictions = np.empty((len(self.coef), len(rows)))
        for start in range(0, len(rows), ROWS_PER_BLOCK):
            block = slice(start, start + ROWS_PER_BLOCK)
            predictions[:, block] = self.coef @ x[rows[block]].T
        predictions += self.intercept[:, None]
        return predictions.T


class FoldPredictions(NamedTuple):
    """Predictions of shape (validation rows, strengths), and whether each strength converged."""

    values: Floats
    converged: NDArray[np.bool_]


class Form(ABC):
    """A way to fit ridge regression on subsets of one set of examples."""

    def __init__(self, features: "Floats | csr_array", labels: Floats) -> None:
        self._features = features
        self._labels = labels

    @abstractmethod
    def fit(self, rows: Indices, alphas: Floats) -> RidgePath:
        """Minimise ``Σ (y − w·x − b)² + α‖w‖²`` over these rows, for each α."""

    def fit_and_predict(self, fold: Fold, alphas: Floats) -> FoldPredictions:
        """Fit a fold's training rows for each α, and predict its validation rows."""
        path = self.fit(fold.train, alphas)
        return FoldPredictions(path.predict(self._features, fold.validation), path.converged)


class PrimalForm(Form):
    """Suits dense features that are fewer than the examples.

    In cross-validation, the rows that one fold leaves out are trained on by the other folds. The
    moments of each such part are computed once, and a fit adds up those of the parts that it has.
    """

    def __init__(self, features: Floats, labels: Floats, folds: Sequence[Fold]) -> None:
        super().__init__(features, labels)
        bytes_per_part = 8 * (features.shape[1] + 1) ** 2
        largest_first = sorted((fold.validation for fold in folds), key=len, reverse=True)
        self._parts = largest_first[: MAX_BYTES_OF_SHARED_MOMENTS // bytes_per_part]
        self._moments_by_part: dict[int, Moments] = {}

    def fit(self, rows: Indices, alphas: Floats) -> RidgePath:
        moments = self._moments(rows)
        feature_gram = moments.gram[:-1, :-1]
        products_with_label = moments.gram[-1, :-1]
        coef, converged = solve_by_decomposition(feature_gram, products_with_label, alphas)
        return RidgePath(coef, moments.mean[-1] - coef @ moments.mean[:-1], converged)

    def _moments(self, rows: Indices) -> Moments:
        """Return the moments of these rows, reusing those of each part that lies among them."""
        is_remaining = np.zeros(len(self._labels), bool)
        is_remaining[rows] = True
        summands = []
        for number, part in enumerate(self._parts):
            if len(part) == 0 or not is_remaining[part].all():
                continue
            if number not in self._moments_by_part:
                self._moments_by_part[number] = Moments.of_rows(self._features, self._labels, part)
            summands.append(self._moments_by_part[number])
            is_remaining[part] = False
        if is_remaining.any():
            remaining = np.flatnonzero(is_remaining)
            summands.append(Moments.of_rows(self._features, self._labels, remaining))
        return Moments.of_union(summands)


class DualForm(Form):
    """Suits dense features that outnumber the examples. Folds share one kernel matrix XXᵀ."""

    def __init__(self, features: Floats, labels: Floats, folds: Sequence[Fold]) -> None:
        super().__init__(features, labels)
        self._is_shared = np.zeros(len(labels), bool)
        for fold in folds:
            self._is_shared[fold.train] = True

    def fit(self, rows: Indices, alphas: Floats) -> RidgePath:
        if self._is_shared[rows].all():
            kernel = self._part_of_shared_kernel(rows, rows)
        else:
            kernel = self._compute_kernel(rows)
        dual_coef, converged = self._solve(kernel, rows, alphas)

        coef_blocks = []
        mean_blocks = []
        for block, block_mean in self._centred_blocks(rows):
            coef_blocks.append(dual_coef @ block)
            mean_blocks.append(block_mean)
        coef = np.hstack(coef_blocks)
        intercept = self._labels[rows].mean() - coef @ np.concatenate(mean_blocks)
        return RidgePath(coef, intercept, converged)

    def fit_and_predict(self, fold: Fold, alphas: Floats) -> FoldPredictions:
        """Predict from the shared kernel if it has all of the fold, without computing weights."""
        if not self._is_shared[np.concatenate(fold)].all():
            return super().fit_and_predict(fold, alphas)
        kernel = self._part_of_shared_kernel(fold.train, fold.train)
        products = self._part_of_shared_kernel(fold.validation, fold.train)
        products -= kernel.mean(axis=0)
        products -= products.mean(axis=1, keepdims=True)
        dual_coef, converged = self._solve(kernel, fold.train, alphas)
        return FoldPredictions(products @ dual_coef.T + self._labels[fold.train].mean(), converged)

    def _solve(self, kernel: Floats, rows: Indices, alphas: Floats) -> Solutions:
        """Return the dual coefficients of these rows, and overwrite their kernel."""
        # This centres the features behind the kernel on these rows.
        kernel -= kernel.mean(axis=0)
        kernel -= kernel.mean(axis=1, keepdims=True)
        # Centring makes it singular. Adding a constant undoes that, and changes no solution,
        # because the labels are centred too.
        kernel += kernel.trace() / kernel.size
        labels = self._labels[rows]
        return solve_by_decomposition(kernel, labels - labels.mean(), alphas)

    def _part_of_shared_kernel(self, rows: Indices, other_rows: Indices) -> Floats:
        """Return a copy of the products of some rows with others."""
        positions = np.cumsum(self._is_shared) - 1
        return self._shared_kernel[positions[rows]].take(positions[other_rows], axis=1)

    @cached_property
    def _shared_kernel(self) -> Floats:
        return self._compute_kernel(np.flatnonzero(self._is_shared))

    def _compute_kernel(self, rows: Indices) -> Floats:
        kernel = np.zeros((len(rows), len(rows)))
        for block, _ in self._centred_blocks(rows):
            kernel += block @ block.T
        return kernel

    def _centred_blocks(self, rows: Indices) -> Iterator[tuple[Floats, Floats]]:
        """Yield each block of these rows' columns, centred, with the means that were removed."""
        for start in range(0, self._features.shape[1], COLUMNS_PER_BLOCK):
            block = self._features[rows, start : start + COLUMNS_PER_BLOCK].astype(np.float64)
            mean = block.mean(axis=0)
            block -= mean
            yield block, mean


class SparseForm(Form):
    """Suits a SciPy matrix. It solves the dual form with products by X and Xᵀ alone.

    Centring X would make it dense, so the vectors before and after each product are centred.
    """

    def fit(self, rows: Indices, alphas: Floats) -> RidgePath:
        x = self._features[rows].astype(np.float64)
        x_transposed = x.T

        def multiply_by_kernel(vector: Floats) -> Floats:
            product = x @ (x_transposed @ (vector - vector.mean()))
            return product - product.mean()

        label_mean = self._labels[rows].mean()
        dual_coef, converged = solve_by_iteration(
            multiply_by_kernel, self._labels[rows] - label_mean, alphas
        )
        dual_coef -= dual_coef.mean(axis=1, keepdims=True)
        coef = (x_transposed @ dual_coef.T).T
        feature_mean = x_transposed @ np.full(len(rows), 1 / len(rows))
        return RidgePath(coef, label_mean - coef @ feature_mean, converged)
