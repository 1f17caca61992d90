"""The design matrix, in the two forms that conjugate gradients can work with.

Each form multiplies the examples by vectors, in float32, and has its own preconditioner. That is a
cheap approximation of each problem's Hessian, which is ``I + loss_weight · AᵀA`` if the rows of A
are the problem's active examples. A problem is one class against the rest, and its active examples
are those whose loss is above zero.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from dgflow.svc import products
from dgflow.svc.line_search import TINY, Floats, Mask

# Reading the examples from memory takes as long as the arithmetic for this many problems.
MEMORY_COST_IN_PROBLEMS = 20
MAX_SPARSE_DENSITY = 0.1
NEGLIGIBLE_EIGENVECTOR_ENTRY = 1e-15
# The diagonal of a sparse preconditioner keeps at least this share of the Hessian's diagonal.
MIN_DIAGONAL_SHARE = 0.05


class Preconditioner(Protocol):
    """An approximate Hessian for each of several problems."""

    def solve(self, gradient: Floats) -> Floats:
        """Multiply each problem's gradient by the inverse of its approximate Hessian."""

    def keep(self, problems: Mask) -> Self:
        """Return the preconditioner of only these problems."""


class Design(ABC):
    """The examples that all problems share.

    Attributes
    ----------
    x : ndarray of shape (n_examples, n_features)
        The examples, in float32.
    proven_tolerance : float
        A problem is not solved until its gradient proves that the objective is within this share
        of its minimum. It is infinite if small decreases of the objective are evidence enough.
    max_steps : int
        The most conjugate gradient steps that are worth taking at one C.
    """

    proven_tolerance: float
    max_steps: int

    def __init__(self, x: Floats) -> None:
        self.x = x

    @abstractmethod
    def scores(self, w: Floats) -> Floats:
        """Return ``w @ x.T``, which has the shape (n_problems, n_examples)."""

    @abstractmethod
    def weighted_sums(self, weights: Floats) -> Floats:
        """Return ``weights @ x``, which has the shape (n_problems, n_features)."""

    @abstractmethod
    def product_cost(self, n_problems: int) -> float:
        """Return roughly how many float32 operations take as long as one of those products."""

    @abstractmethod
    def preconditioner(self, loss_weight: float, active: Mask) -> Preconditioner:
        """Approximate each problem's Hessian, given a row that marks its active examples."""


class DenseDesign(Design):
    """Any examples. One eigendecomposition of XᵀX preconditions every problem at every C.

    Parameters
    ----------
    x : ndarray of shape (n_examples, n_features)
    eigenvalues : ndarray of shape (n_features,)
        The eigenvalues of XᵀX.
    eigenvectors : ndarray of shape (n_features, n_features)
        Its eigenvectors, as columns.
    """

    proven_tolerance = np.inf
    # After more steps than this, a small decrease no longer shows that a problem is nearly solved.
    max_steps = 45

    def __init__(self, x: Floats, eigenvalues: Floats, eigenvectors: Floats) -> None:
        super().__init__(x)
        self._eigenvalues = eigenvalues
        self._eigenvectors = eigenvectors

    @classmethod
    def decompose(cls, x: Floats) -> Self:
        """Return the design of these examples, after computing their eigendecomposition."""
        eigenvalues, eigenvectors = np.linalg.eigh(x.T @ x)
        # Constant features leave entries near zero, whose products are denormal and very slow.
        eigenvectors[np.abs(eigenvectors) < NEGLIGIBLE_EIGENVECTOR_ENTRY] = 0
        return cls(x, np.maximum(eigenvalues, 0), eigenvectors)

    def scores(self, w: Floats) -> Floats:
        return products.scores(self.x, w)

    def weighted_sums(self, weights: Floats) -> Floats:
        return products.weighted_sums(self.x, weights)

    def product_cost(self, n_problems: int) -> float:
        return 2 * self.x.size * (n_problems + MEMORY_COST_IN_PROBLEMS)

    def preconditioner(self, loss_weight: float, active: Mask) -> Preconditioner:
        """Approximate AᵀA by XᵀX, times the share of the examples that is active."""
        active_share = np.maximum(count_by_row(active), 1) / len(self.x)
        curvature = 1 + loss_weight * active_share[:, None] * self._eigenvalues
        return _SharedEigenvectors(self._eigenvectors, curvature)


class SparseDesign(Design):
    """Examples that are mostly zeros, such as word counts. Products skip the zeros.

    The examples may be a NumPy array or a SciPy `csr_array`.
    """

    # The preconditioner misses features that nearly repeat each other, and progress on those can be
    # slow enough to look like convergence.
    proven_tolerance = 1e-4
    max_steps = 200

    def __init__(self, x: Floats) -> None:
        super().__init__(x)
        if isinstance(x, np.ndarray):
            self._matrix = products.SparseMatrix.from_dense(x)
        else:
            self._matrix = products.SparseMatrix.from_scipy(x)
        self._squares = self._matrix.squared()

        # An example's size is the sum of its features, each divided by its typical non-zero value.
        ones = np.ones((1, x.shape[0]), np.float32)
        sums_of_squares = self._squares.weighted_sums(ones).astype(np.float64)
        scales = self.weighted_sums(ones) / (sums_of_squares + TINY)
        self._sizes = self.scores(scales.astype(np.float32))

    def scores(self, w: Floats) -> Floats:
        return self._matrix.scores(w)

    def weighted_sums(self, weights: Floats) -> Floats:
        return self._matrix.weighted_sums(weights)

    def product_cost(self, n_problems: int) -> float:
        return 2 * max(self._matrix.effective_size, 1) * (n_problems + MEMORY_COST_IN_PROBLEMS)

    def preconditioner(self, loss_weight: float, active: Mask) -> Preconditioner:
        """Approximate AᵀA by a diagonal matrix plus one of rank one.

        Sparse features are correlated mostly through the size of an example: a long text has more
        of every word. The part of rank one is what regression on that size explains, and the
        diagonal is what it leaves of each feature. Both are computed for each problem, because a
        word can be common among the active examples of one class and absent from another's.
        """
        active_sizes = active * self._sizes
        norms = np.sqrt(np.vecdot(active_sizes, active_sizes).astype(np.float64))
        explained = self.weighted_sums(active_sizes) / (norms[:, None] + TINY)
        sums_of_squares = self._squares.weighted_sums(active.astype(np.float32))
        unexplained = np.maximum(
            sums_of_squares - explained**2, MIN_DIAGONAL_SHARE * sums_of_squares
        )
        return _DiagonalPlusRankOne(
            diagonal=1 + loss_weight * unexplained, vector=np.sqrt(loss_weight) * explained
        )


def is_sparse(x: Floats) -> bool:
    """Return whether so many entries are zero that `SparseDesign` is the faster form."""
    if not isinstance(x, np.ndarray):
        return True
    return bool(np.count_nonzero(x) < MAX_SPARSE_DENSITY * x.size)


def count_by_row(mask: Mask) -> Floats:
    """Return the number of true entries in each row."""
    # This is twice as fast as `count_nonzero` along an axis.
    return mask.sum(axis=1, dtype=np.int32).astype(np.float64)


@dataclass(frozen=True)
class _SharedEigenvectors:
    """Matrices with the same eigenvectors, whose eigenvalues are the rows of `curvature`."""

    eigenvectors: Floats
    curvature: Floats

    def solve(self, gradient: Floats) -> Floats:
        in_eigenbasis = products.weighted_sums(self.eigenvectors, gradient.astype(np.float32))
        scaled = in_eigenbasis / self.curvature
        return products.scores(self.eigenvectors, scaled.astype(np.float32)).astype(np.float64)

    def keep(self, problems: Mask) -> Self:
        return type(self)(self.eigenvectors, self.curvature[problems])


@dataclass(frozen=True)
class _DiagonalPlusRankOne:
    """The matrices ``diag(d) + v vᵀ``, for the rows d of `diagonal` and v of `vector`."""

    diagonal: Floats
    vector: Floats

    def solve(self, gradient: Floats) -> Floats:
        # This is the Sherman-Morrison formula.
        scaled_vector = self.vector / self.diagonal
        share = np.vecdot(scaled_vector, gradient) / (1 + np.vecdot(scaled_vector, self.vector))
        return gradient / self.diagonal - share[:, None] * scaled_vector

    def keep(self, problems: Mask) -> Self:
        return type(self)(self.diagonal[problems], self.vector[problems])
