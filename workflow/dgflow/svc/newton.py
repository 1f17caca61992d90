"""Newton's method on one problem, in float64, using only the examples near the margin.

It is exact however the features are scaled, and cheap where the shared preconditioner fits
worst: when few examples are active.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from dgflow.svc.line_search import Floats, best_step, objective

NEAR_MARGIN = 0.1
STEPS_AT_MOST = 300
ROUNDS_AT_MOST = 50
TOLERANCE = 1e-7
ROWS_PER_BLOCK = 4096

Mask = NDArray[np.bool_]


def polish(
    x: Floats, signs: Floats, weight: float, w: Floats, slack: Floats
) -> tuple[Floats, Floats, bool]:
    """The minimiser and its slacks, from a nearby start; and whether it converged."""
    working = slack > -NEAR_MARGIN
    for _ in range(ROUNDS_AT_MOST):
        rows = np.flatnonzero(working)
        signed = np.empty((len(rows), x.shape[1]))
        for start in range(0, len(rows), ROWS_PER_BLOCK):
            block = rows[start : start + ROWS_PER_BLOCK]
            np.multiply(x[block], signs[block, None], out=signed[start : start + len(block)])
        w, converged = _minimise(signed, weight, w)
        del signed
        slack = 1 - signs * (x @ w.astype(np.float32))
        if not np.any(slack[~working] > 0):
            return w, slack, converged
        working |= slack > -NEAR_MARGIN
    return w, slack, False


def cost(active: NDArray[np.intp], examples: int, features: int) -> Floats:
    """Roughly the float32 operations that `polish` is worth, by the number of active examples."""
    side = np.minimum(1.3 * active, features)
    return 2 * side**2 * np.maximum(1.3 * active, features) + 6 * side**3 + 40 * examples * features


def _minimise(signed: Floats, weight: float, w: Floats) -> tuple[Floats, bool]:
    few_rows = len(signed) < 1.5 * signed.shape[1]
    ridge = (_ridge_by_rows if few_rows else _ridge_by_features)(signed, weight)
    slack = 1 - signed @ w
    for _ in range(STEPS_AT_MOST):
        active = slack > 0
        try:
            direction = ridge(active) - w
        except np.linalg.LinAlgError:
            return w, False
        gain = signed @ direction
        # The Newton decrement: what a full step would gain if no example crossed the margin.
        decrement = direction @ direction + weight * (gain[active] @ gain[active])
        solved = decrement <= TOLERANCE * objective(weight, w, slack)
        if np.array_equal(slack > gain, active):
            return w + direction, True
        step = best_step(weight, w[None], slack[None], direction[None], gain[None], 1e-6)[0]
        w, slack = w + step * direction, slack - step * gain
        if solved:
            return w, True
    return w, False


def _ridge_by_rows(signed: Floats, weight: float) -> Callable[[Mask], Floats]:
    kernel = signed @ signed.T

    def minimiser(active: Mask) -> Floats:
        rows = np.flatnonzero(active)
        return _solve(kernel[rows][:, rows], 1 / weight, np.ones(len(rows))) @ signed[rows]

    return minimiser


def _ridge_by_features(signed: Floats, weight: float) -> Callable[[Mask], Floats]:
    gram, summed = np.zeros((signed.shape[1],) * 2), np.zeros(len(signed), bool)

    def minimiser(active: Mask) -> Floats:
        for update, changed in ((np.add, active & ~summed), (np.subtract, summed & ~active)):
            rows = np.flatnonzero(changed)
            for start in range(0, len(rows), ROWS_PER_BLOCK):
                block = signed[rows[start : start + ROWS_PER_BLOCK]]
                update(gram, block.T @ block, out=gram)
        summed[:] = active
        return _solve(gram.copy(), 1 / weight, active @ signed)

    return minimiser


def _solve(matrix: Floats, ridge: float, target: Floats) -> Floats:
    from scipy.linalg import cho_factor, cho_solve  # Slow to import, and often not needed.

    matrix[np.diag_indices_from(matrix)] += ridge
    factor = cho_factor(matrix.T, lower=True, overwrite_a=True, check_finite=False)
    return cho_solve(factor, target, check_finite=False)
