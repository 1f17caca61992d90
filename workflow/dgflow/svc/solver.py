"""The solver for the regularisation path, which works from the smallest C to the largest.

Each C is warm-started from the solutions before it. Conjugate gradients are tried first, and a
problem on which they stall is left to Newton's method from then on.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from dgflow.svc import conjugate, newton
from dgflow.svc.design import DenseDesign, Design, SparseDesign, count_by_row, is_sparse
from dgflow.svc.line_search import Floats, Line, Mask

OnProgress = Callable[[int], object]
"""A function that is called with the number of models that have just been fitted."""

# A warm start is good only from a nearby C, so C grows by about this factor at most.
LARGEST_JUMP = 4.0
# No intermediate C is inserted within this factor of one that was asked for.
SMALLEST_JUMP = 1.01
# A warm start continues the path's last move for at most this many times its length.
MAX_EXTRAPOLATION = 4
EXTRAPOLATION_TOLERANCE = 0.05

MIN_CONJUGATE_STEPS = 6
# An array of this many slacks fits in the CPU's cache.
SLACKS_PER_BATCH = 2**17

NEGLIGIBLE_EIGENVALUE_RATIO = 1e-14
# Columns are converted to float64 in blocks of this size, to save memory.
COLUMNS_PER_BLOCK = 1024


class Solution(NamedTuple):
    """The weights at one C, with a row for each problem. At C = 0 they are all zero."""

    c: float
    w: Floats


def solve_path(
    x: Floats, is_positive: Mask, cs: Floats, start: Solution, on_progress: OnProgress
) -> tuple[Floats, Mask]:
    """Minimise ``(C/n) Σ max(0, 1 − y w·x)² + ‖w‖²`` for each C and each binary problem.

    Parameters
    ----------
    x : ndarray or csr_array of shape (n_examples, n_features)
        The examples, in float32.
    is_positive : ndarray of shape (n_problems, n_examples)
        Whether each example's label y in each problem is +1, and not -1.
    cs : ndarray of shape (n_cs,)
        The values of C, in any order.
    start : Solution
        The solution at a smaller C, from which the path continues.
    on_progress : callable
        Is called as the work goes on, with numbers that add up to the number of values of C.

    Returns
    -------
    w : ndarray of shape (n_cs, n_problems, n_features)
        The weights.
    converged : ndarray of shape (n_cs,)
        Whether all problems converged at each C.
    """
    n_examples, n_features = x.shape
    if is_sparse(x):
        return _solve_in_batches(SparseDesign(x), is_positive, cs, start, on_progress)
    if n_features > n_examples:
        return _solve_in_span_of_examples(x, is_positive, cs, start, on_progress)
    return _solve_in_batches(DenseDesign.decompose(x), is_positive, cs, start, on_progress)


def to_signs(is_positive: Mask) -> Floats:
    """Return +1 where the mask is true and -1 elsewhere, in float32."""
    return np.where(is_positive, np.float32(1), np.float32(-1))


def _solve_in_span_of_examples(
    x: Floats, is_positive: Mask, cs: Floats, start: Solution, on_progress: OnProgress
) -> tuple[Floats, Mask]:
    """Return what `solve_path` does, for data with more features than examples.

    The solution is a linear combination of the examples. With the singular value decomposition
    X = U S Vᵀ, it can therefore be found on the narrower matrix U S, and mapped back by V.
    """
    n_examples, n_features = x.shape
    starts = range(0, n_features, COLUMNS_PER_BLOCK)
    column_blocks = [x[:, start : start + COLUMNS_PER_BLOCK] for start in starts]

    kernel = np.zeros((n_examples, n_examples))
    for block in column_blocks:
        precise_block = block.astype(np.float64)
        kernel += precise_block @ precise_block.T
    eigenvalues, u = np.linalg.eigh(kernel)
    del kernel
    is_nonzero = eigenvalues > NEGLIGIBLE_EIGENVALUE_RATIO * eigenvalues[-1]
    singular_values = np.sqrt(eigenvalues[is_nonzero])
    u = u[:, is_nonzero]

    # The columns of U S are orthogonal, so its eigendecomposition is already known.
    reduced_design = DenseDesign(
        x=(u * singular_values).astype(np.float32),
        eigenvalues=singular_values**2,
        eigenvectors=np.eye(len(singular_values), dtype=np.float32),
    )
    start_scores = start.w.astype(np.float32) @ x.T
    reduced_start = Solution(start.c, start_scores @ u / singular_values)
    reduced_w, converged = _solve_in_batches(
        reduced_design, is_positive, cs, reduced_start, on_progress
    )

    # Vᵀ is S⁻¹ Uᵀ X.
    dual_coef = (reduced_w / singular_values) @ u.T
    w_blocks = [dual_coef @ block for block in column_blocks]
    return np.concatenate(w_blocks, axis=-1), converged


def _solve_in_batches(
    design: Design, is_positive: Mask, cs: Floats, start: Solution, on_progress: OnProgress
) -> tuple[Floats, Mask]:
    """Follow the whole path for a few problems at a time, and return what `solve_path` does.

    With few features, most of the time goes to passes over the slacks, which are fast only while
    those fit in the cache. With many, it goes to reading the examples, which a batch shares.
    """
    n_examples, n_features = design.x.shape
    n_problems = len(is_positive)
    batch_size = max(SLACKS_PER_BATCH // n_examples, n_features)
    largest_first_c = max(_largest_cold_start_c(design.x), LARGEST_JUMP * start.c)
    all_cs = list(_with_intermediate_cs(np.unique(cs), largest_first_c))

    w = np.empty((len(cs), n_problems, n_features))
    converged = np.ones(len(cs), bool)
    n_solved = 0
    for first in range(0, n_problems, batch_size):
        batch = slice(first, first + batch_size)
        signs = to_signs(is_positive[batch])
        for c, batch_w, batch_converged in _follow_path(design, signs, start.w[batch], all_cs):
            positions = np.flatnonzero(cs == c)
            w[positions, batch] = batch_w
            converged[positions] &= batch_converged

            # A model is a solution to each problem, so it stands for that much of the work.
            n_models_before = n_solved // n_problems
            n_solved += len(positions) * len(signs)
            on_progress(n_solved // n_problems - n_models_before)
    return w, converged


def _follow_path(
    design: Design, signs: Floats, w: Floats, sorted_cs: list[float]
) -> Iterator[tuple[float, Floats, bool]]:
    """Starting from `w`, yield each C with the weights there, and whether they all converged."""
    n_problems, n_examples = signs.shape
    slack: Floats = 1 - signs * design.scores(w.astype(np.float32))
    previous_w = w
    previous_slack = slack
    needs_newton = np.zeros(n_problems, bool)

    for c in sorted_cs:
        loss_weight = c / n_examples

        # Warm-start by continuing in the direction in which the path last moved.
        line = Line(loss_weight, w, slack, w - previous_w, margin_change=previous_slack - slack)
        previous_w = w
        previous_slack = slack
        step, slack = line.minimise(
            line.initial_slope(), EXTRAPOLATION_TOLERANCE, max_step=MAX_EXTRAPOLATION
        )
        w = w + step[:, None] * line.direction

        to_descend = np.flatnonzero(~needs_newton)
        max_steps = _conjugate_step_budget(design, (slack > 0)[to_descend])
        stalled = conjugate.descend(design, signs, loss_weight, w, slack, to_descend, max_steps)
        needs_newton[stalled] = True

        all_converged = True
        for problem in np.flatnonzero(needs_newton):
            w[problem], slack[problem], converged = newton.solve(
                design.x, signs[problem], loss_weight, w[problem], slack[problem]
            )
            all_converged &= converged
        yield c, w, all_converged


def _largest_cold_start_c(x: Floats) -> float:
    """Return the C up to which zero weights are a good start.

    Below this C, the penalty outweighs the data in most directions.
    """
    # Squares can overflow in float32, and a path that started at C = 0 would never get further.
    values = x if isinstance(x, np.ndarray) else x.data[None]
    sum_of_squares = float(np.einsum("ij,ij->", values, values, dtype=np.float64))
    mean_square = sum_of_squares / (x.shape[0] * x.shape[1])
    # The floor avoids a division by zero if all features are zero.
    return 1 / max(mean_square, 1e-30)


def _with_intermediate_cs(sorted_cs: Floats, largest_first_c: float) -> Iterator[float]:
    """Yield the values of C, with others inserted wherever the next is too far for a warm start."""
    furthest_next_c = largest_first_c
    for c in sorted_cs.tolist():
        while furthest_next_c < c / SMALLEST_JUMP:
            yield furthest_next_c
            furthest_next_c *= LARGEST_JUMP
        yield c
        furthest_next_c = max(c * LARGEST_JUMP, largest_first_c)


def _conjugate_step_budget(design: Design, active: Mask) -> int:
    """Return the number of conjugate gradient steps after which Newton's method takes over.

    Within fixed limits, those steps cost about twice as much as Newton's method would.
    """
    newton_cost = newton.estimate_cost(count_by_row(active), *design.x.shape).sum()
    # A step has two products with the examples.
    cost_per_step = 2 * design.product_cost(len(active))
    return int(np.clip(2 * newton_cost / cost_per_step, MIN_CONJUGATE_STEPS, design.max_steps))
