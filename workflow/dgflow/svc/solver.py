"""The solver for the regularisation path, which works from the smallest C to the largest.

Each C is warm-started from the solutions before it. Conjugate gradients are tried first, and a
problem on which they stall is left to Newton's method from then on.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from dgflow.svc import conjugate, newton
from dgflow.svc.conjugate import Problems
from dgflow.svc.line_search import Floats, best_step

# A warm start is good only from a nearby C, so C grows by about this factor at most.
LARGEST_JUMP = 4.0
# No intermediate C is inserted within this factor of one that was asked for.
SMALLEST_JUMP = 1.01
# A warm start continues the path's last move for at most this many times its length.
MAX_EXTRAPOLATION = 4
EXTRAPOLATION_TOLERANCE = 0.05

MIN_CONJUGATE_STEPS = 6
# After more steps than this, a small decrease no longer shows that a problem is nearly solved.
MAX_CONJUGATE_STEPS = 45
# Reading the examples from memory takes as long as the arithmetic for this many problems.
MEMORY_COST_IN_PROBLEMS = 20

NEGLIGIBLE_EIGENVECTOR_ENTRY = 1e-15
NEGLIGIBLE_EIGENVALUE_RATIO = 1e-14
# Columns are converted to float64 in blocks of this size, to save memory.
COLUMNS_PER_BLOCK = 1024


def solve_path(x: Floats, signs: Floats, cs: Floats) -> tuple[Floats, NDArray[np.bool_]]:
    """Minimise ``(C/n) Σ max(0, 1 − y w·x)² + ‖w‖²`` for each C and each binary problem.

    Parameters
    ----------
    x : ndarray of shape (n_examples, n_features)
        The examples, in float32.
    signs : ndarray of shape (n_problems, n_examples)
        Each example's label y in each problem, as +1 or -1 in float32.
    cs : ndarray of shape (n_cs,)
        The values of C, in any order.

    Returns
    -------
    w : ndarray of shape (n_cs, n_problems, n_features)
        The weights.
    converged : ndarray of shape (n_cs,)
        Whether all problems converged at each C.
    """
    n_examples, n_features = x.shape
    if n_features > n_examples:
        return _solve_in_span_of_examples(x, signs, cs)

    eigenvalues, eigenvectors = np.linalg.eigh(x.T @ x)
    # Constant features leave entries near zero, whose products are denormal and very slow.
    eigenvectors[np.abs(eigenvectors) < NEGLIGIBLE_EIGENVECTOR_ENTRY] = 0
    problems = Problems(x, signs, np.maximum(eigenvalues, 0), eigenvectors)
    return _follow_path(problems, cs)


def _solve_in_span_of_examples(
    x: Floats, signs: Floats, cs: Floats
) -> tuple[Floats, NDArray[np.bool_]]:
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
    reduced_problems = Problems(
        x=(u * singular_values).astype(np.float32),
        signs=signs,
        eigenvalues=singular_values**2,
        eigenvectors=np.eye(len(singular_values), dtype=np.float32),
    )
    reduced_w, converged = _follow_path(reduced_problems, cs)

    # Vᵀ is S⁻¹ Uᵀ X.
    dual_coef = (reduced_w / singular_values) @ u.T
    w_blocks = [dual_coef @ block for block in column_blocks]
    return np.concatenate(w_blocks, axis=-1), converged


def _follow_path(problems: Problems, cs: Floats) -> tuple[Floats, NDArray[np.bool_]]:
    """Solve the problems in order of increasing C, and return what `solve_path` does."""
    n_examples, n_features = problems.x.shape
    n_problems = len(problems.signs)

    # The path starts at C = 0, where the weights are zero.
    w = np.zeros((n_problems, n_features))
    slack = np.ones((n_problems, n_examples), np.float32)
    previous_w = w.copy()
    previous_slack = slack.copy()
    needs_newton = np.zeros(n_problems, bool)

    w_by_c = {}
    converged_by_c = {}
    for c in _with_intermediate_cs(np.unique(cs), _largest_cold_start_c(problems)):
        loss_weight = c / n_examples

        # Warm-start by continuing in the direction in which the path last moved.
        direction = w - previous_w
        margin_change = previous_slack - slack
        previous_w = w.copy()
        previous_slack = slack.copy()
        step = best_step(loss_weight, w, slack, direction, margin_change, EXTRAPOLATION_TOLERANCE)
        step = np.minimum(step, MAX_EXTRAPOLATION)
        w += step[:, None] * direction
        slack -= step[:, None].astype(np.float32) * margin_change

        to_descend = np.flatnonzero(~needs_newton)
        max_steps = _conjugate_step_budget(slack[to_descend], n_features)
        stalled = conjugate.descend(problems, loss_weight, w, slack, to_descend, max_steps)
        needs_newton[stalled] = True

        converged_by_c[c] = True
        for problem in np.flatnonzero(needs_newton):
            w[problem], slack[problem], converged = newton.solve(
                problems.x, problems.signs[problem], loss_weight, w[problem], slack[problem]
            )
            if not converged:
                converged_by_c[c] = False
        w_by_c[c] = w.copy()

    return np.stack([w_by_c[c] for c in cs]), np.array([converged_by_c[c] for c in cs])


def _largest_cold_start_c(problems: Problems) -> float:
    """Return the C up to which zero weights are a good start.

    Below this C, the penalty outweighs the data in most directions.
    """
    n_examples, n_features = problems.x.shape
    if n_features == 0:
        return np.inf
    mean_eigenvalue = float(problems.eigenvalues.mean())
    # The floor avoids a division by zero if all features are zero.
    return n_examples / max(mean_eigenvalue, 1e-30)


def _with_intermediate_cs(sorted_cs: Floats, cold_start_c: float) -> Iterator[float]:
    """Yield the values of C, with others inserted wherever the next is too far for a warm start."""
    furthest_next_c = cold_start_c
    for c in sorted_cs.tolist():
        while furthest_next_c < c / SMALLEST_JUMP:
            yield furthest_next_c
            furthest_next_c *= LARGEST_JUMP
        yield c
        furthest_next_c = max(c * LARGEST_JUMP, cold_start_c)


def _conjugate_step_budget(slack: Floats, n_features: int) -> int:
    """Return the number of conjugate gradient steps after which Newton's method takes over.

    Within fixed limits, those steps cost about twice as much as Newton's method would.
    """
    n_problems, n_examples = slack.shape
    n_active = np.count_nonzero(slack > 0, axis=1)
    newton_cost = newton.estimate_cost(n_active, n_examples, n_features).sum()

    # A step has two products with the examples, each with a multiplication and an addition.
    cost_per_problem = 4 * n_examples * max(n_features, 1)
    cost_per_step = cost_per_problem * (n_problems + MEMORY_COST_IN_PROBLEMS)
    return int(np.clip(2 * newton_cost / cost_per_step, MIN_CONJUGATE_STEPS, MAX_CONJUGATE_STEPS))
