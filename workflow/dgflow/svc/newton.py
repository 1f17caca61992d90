"""Newton's method on a single problem, in float64 and on only the examples near the margin.

It is exact however the features are scaled. It is also cheap when few examples are active, which is
when the preconditioner of conjugate gradients fits worst.

The *signed examples* are the examples multiplied by their signs, so that ``signed_x @ w`` gives the
margins. For a fixed set of active examples, the objective is that of ridge regression of those
margins onto 1. Each Newton step heads for the solution of that regression.
"""

from collections.abc import Iterator

import numpy as np

from dgflow.svc.line_search import Floats, Line, Mask, objective

# An example joins the working set if its slack is above this, and so is active or nearly active.
MIN_WORKING_SLACK = -0.1
MAX_WORKING_SETS = 50
MAX_STEPS = 300
# A problem is solved when a Newton step promises to lower its objective by no more than this share.
TOLERANCE = 1e-7
LINE_SEARCH_TOLERANCE = 1e-6
# The dual form of ridge regression is the faster one below this number of examples per feature.
MAX_EXAMPLES_PER_FEATURE_FOR_DUAL = 1.5
# Rows are copied in blocks of this size, so that no temporary array is as large as the data.
ROWS_PER_BLOCK = 4096
# The working set typically holds this many examples for each active one.
WORKING_SET_FACTOR = 1.3
LSQR_TOLERANCE = 1e-10
MAX_LSQR_STEPS = 10_000


def solve(
    x: Floats, signs: Floats, loss_weight: float, w: Floats, slack: Floats
) -> tuple[Floats, Floats, bool]:
    """Solve one problem, starting from weights that are close to its solution.

    The problem is solved on a working set of examples. If an example outside the set then turns out
    to be active, the set is enlarged and the problem is solved again.

    Parameters
    ----------
    x : ndarray or csr_array of shape (n_examples, n_features)
        The examples.
    signs : ndarray of shape (n_examples,)
        Their labels, as +1 or -1.
    loss_weight : float
        C divided by the number of examples.
    w : ndarray of shape (n_features,)
        The weights to start from.
    slack : ndarray of shape (n_examples,)
        The slack of each example at those weights.

    Returns
    -------
    w, slack : ndarray
        The solution, and the slack of each example there.
    converged : bool
        Whether the method converged.
    """
    working_set = slack > MIN_WORKING_SLACK
    for _ in range(MAX_WORKING_SETS):
        w, converged = _minimise(_signed_examples(x, signs, working_set), loss_weight, w)
        slack = 1 - signs * (x @ w.astype(np.float32))
        missed_active_example = np.any(slack[~working_set] > 0)
        if not missed_active_example:
            return w, slack, converged
        working_set |= slack > MIN_WORKING_SLACK
    return w, slack, False


def estimate_cost(n_active: Floats, n_examples: int, n_features: int) -> Floats:
    """Return roughly how many float32 operations take as long as `solve` on each problem."""
    n_working = WORKING_SET_FACTOR * n_active
    short_side = np.minimum(n_working, n_features)
    long_side = np.maximum(n_working, n_features)

    gram_matrix = 2 * short_side**2 * long_side
    factorisations = 6 * short_side**3
    passes_over_examples = 40 * n_examples * n_features
    return gram_matrix + factorisations + passes_over_examples


def _signed_examples(x: Floats, signs: Floats, selected: Mask) -> Floats:
    """Return the selected examples multiplied by their signs, in float64."""
    rows = np.flatnonzero(selected)
    if not isinstance(x, np.ndarray):
        return x[rows].astype(np.float64).multiply(signs[rows, None]).tocsr()
    signed_x = np.empty((len(rows), x.shape[1]))
    for start in range(0, len(rows), ROWS_PER_BLOCK):
        stop = start + ROWS_PER_BLOCK
        block = rows[start:stop]
        np.multiply(x[block], signs[block, None], out=signed_x[start:stop])
    return signed_x


def _minimise(signed_x: Floats, loss_weight: float, w: Floats) -> tuple[Floats, bool]:
    """Minimise the objective on these examples, and return the weights and whether it converged."""
    n_examples, n_features = signed_x.shape
    ridge: _DualRidge | _PrimalRidge | _SparseRidge
    if not isinstance(signed_x, np.ndarray):
        ridge = _SparseRidge(signed_x, penalty=1 / loss_weight)
    elif n_examples < MAX_EXAMPLES_PER_FEATURE_FOR_DUAL * n_features:
        ridge = _DualRidge(signed_x, penalty=1 / loss_weight)
    else:
        ridge = _PrimalRidge(signed_x, penalty=1 / loss_weight)

    slack = 1 - signed_x @ w
    for _ in range(MAX_STEPS):
        active = slack > 0
        try:
            direction = ridge.solve(active) - w
        except np.linalg.LinAlgError:
            return w, False
        margin_change = signed_x @ direction

        # If the full step leaves the same examples active, it lands exactly on the minimum.
        active_after_full_step = slack > margin_change
        if np.array_equal(active_after_full_step, active):
            return w + direction, True

        # The Newton decrement is what the full step would gain if no example crossed the margin.
        active_change = margin_change[active]
        decrement = direction @ direction + loss_weight * (active_change @ active_change)
        is_last_step = decrement <= TOLERANCE * objective(loss_weight, w, slack)

        # The line search takes one row for each problem.
        line = Line(loss_weight, w[None], slack[None], direction[None], margin_change[None])
        (step,), (slack,) = line.minimise(line.initial_slope(), LINE_SEARCH_TOLERANCE)
        w = w + step * direction
        if is_last_step:
            return w, True
    return w, False


class _DualRidge:
    """Ridge regression through a linear system with one unknown for each active example."""

    def __init__(self, signed_x: Floats, penalty: float) -> None:
        self._signed_x = signed_x
        self._penalty = penalty
        self._kernel = signed_x @ signed_x.T

    def solve(self, active: Mask) -> Floats:
        """Return the weights that are best if exactly these examples are active."""
        rows = np.flatnonzero(active)
        active_kernel = self._kernel[rows][:, rows]
        dual_coef = _solve_regularised(active_kernel, self._penalty, np.ones(len(rows)))
        return dual_coef @ self._signed_x[rows]


class _PrimalRidge:
    """Ridge regression through a linear system with one unknown for each feature.

    The active examples change little between steps, so their Gram matrix is updated and not
    computed again.
    """

    def __init__(self, signed_x: Floats, penalty: float) -> None:
        n_examples, n_features = signed_x.shape
        self._signed_x = signed_x
        self._penalty = penalty
        self._gram = np.zeros((n_features, n_features))
        self._in_gram = np.zeros(n_examples, bool)

    def solve(self, active: Mask) -> Floats:
        """Return the weights that are best if exactly these examples are active."""
        for block in self._blocks(active & ~self._in_gram):
            self._gram += block.T @ block
        for block in self._blocks(self._in_gram & ~active):
            self._gram -= block.T @ block
        self._in_gram = active.copy()

        sum_of_active = active @ self._signed_x
        return _solve_regularised(self._gram.copy(), self._penalty, sum_of_active)

    def _blocks(self, selected: Mask) -> Iterator[Floats]:
        """Yield the selected signed examples, a block of rows at a time."""
        rows = np.flatnonzero(selected)
        for start in range(0, len(rows), ROWS_PER_BLOCK):
            yield self._signed_x[rows[start : start + ROWS_PER_BLOCK]]


class _SparseRidge:
    """Ridge regression by LSQR, for a SciPy array whose Gram matrix might not fit in memory."""

    def __init__(self, signed_x: Floats, penalty: float) -> None:
        self._signed_x = signed_x
        self._penalty = penalty

    def solve(self, active: Mask) -> Floats:
        """Return the weights that are best if exactly these examples are active."""
        from scipy.sparse.linalg import lsqr

        rows = np.flatnonzero(active)
        w, _, n_steps, *_ = lsqr(
            self._signed_x[rows],
            np.ones(len(rows)),
            damp=self._penalty**0.5,
            atol=LSQR_TOLERANCE,
            btol=LSQR_TOLERANCE,
            iter_lim=MAX_LSQR_STEPS,
        )
        if n_steps == MAX_LSQR_STEPS:
            raise np.linalg.LinAlgError("LSQR did not converge")
        return w


def _solve_regularised(matrix: Floats, penalty: float, target: Floats) -> Floats:
    """Solve ``(matrix + penalty * I) @ solution = target``, overwriting the symmetric `matrix`."""
    # SciPy is slow to import, and many fits never get here.
    from scipy.linalg import cho_factor, cho_solve

    matrix[np.diag_indices_from(matrix)] += penalty
    # LAPACK works in place only on a column-major array, which the transpose usually is.
    factor = cho_factor(matrix.T, lower=True, overwrite_a=True, check_finite=False)
    return cho_solve(factor, target, check_finite=False)
