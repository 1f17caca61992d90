"""Nonlinear conjugate gradients on all one-vs-rest problems at once.

One eigendecomposition of XᵀX preconditions every problem at every C. The products with the examples
are in float32 for speed, and the weights are in float64. All gradients and Hessians here are those
of half the objective, which the package's docstring defines.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dgflow.svc.line_search import TINY, Floats, best_step, objective
from dgflow.svc.products import scores, weighted_sums

# A problem is solved when two steps in a row lower its objective by no more than this share.
TOLERANCE = 1.5e-6
LINE_SEARCH_TOLERANCE = 0.05


@dataclass(frozen=True)
class Problems:
    """Several binary classification problems on the same examples.

    Attributes
    ----------
    x : ndarray of shape (n_examples, n_features)
        The examples.
    signs : ndarray of shape (n_problems, n_examples)
        Each example's label in each problem, as +1 or -1.
    eigenvalues : ndarray of shape (n_features,)
        The eigenvalues of XᵀX.
    eigenvectors : ndarray of shape (n_features, n_features)
        Its eigenvectors, as columns.
    """

    x: Floats
    signs: Floats
    eigenvalues: Floats
    eigenvectors: Floats


def descend(
    problems: Problems,
    loss_weight: float,
    w: Floats,
    slack: Floats,
    unsolved: NDArray[np.intp],
    max_steps: int,
) -> NDArray[np.intp]:
    """Take conjugate gradient steps on some of the problems, updating `w` and `slack` in place.

    Parameters
    ----------
    problems : Problems
        The examples and the labels of all problems.
    loss_weight : float
        C divided by the number of examples.
    w : ndarray of shape (n_problems, n_features)
        The weights of all problems.
    slack : ndarray of shape (n_problems, n_examples)
        The slack of each example at those weights.
    unsolved : ndarray of int
        The indices of the problems to work on.
    max_steps : int
        The number of steps after which to give up.

    Returns
    -------
    ndarray of int
        The indices of the problems that are still unsolved.
    """
    # These arrays have one row for each unsolved problem, which is dropped once it is solved.
    value = objective(loss_weight, w[unsolved], slack[unsolved])
    curvature = _approximate_curvature(problems, loss_weight, slack[unsolved])
    last_direction = np.zeros_like(w[unsolved])
    last_gradient = np.zeros_like(w[unsolved])
    last_squared_norm = np.full(len(unsolved), np.inf)
    last_decrease = np.full(len(unsolved), np.inf)

    for _ in range(max_steps):
        if len(unsolved) == 0:
            break
        signs = problems.signs[unsolved]
        current_w = w[unsolved]
        current_slack = slack[unsolved]

        gradient = _gradient(problems.x, signs, loss_weight, current_w, current_slack)
        preconditioned = _precondition(gradient, problems.eigenvectors, curvature)
        squared_norm = np.vecdot(gradient, preconditioned) + TINY

        # This is the Polak-Ribière rule, restarted wherever it would lead uphill.
        beta = np.vecdot(gradient - last_gradient, preconditioned) / last_squared_norm
        beta = np.maximum(0, beta)
        direction = beta[:, None] * last_direction - preconditioned
        is_uphill = np.vecdot(direction, gradient) >= 0
        direction[is_uphill] = -preconditioned[is_uphill]

        margin_change = signs * scores(problems.x, direction.astype(np.float32))
        step = best_step(
            loss_weight, current_w, current_slack, direction, margin_change, LINE_SEARCH_TOLERANCE
        )
        w[unsolved] = current_w + step[:, None] * direction
        slack[unsolved] = current_slack - step[:, None].astype(np.float32) * margin_change

        # The last two decreases estimate how far the objective is above its minimum. Because of
        # the penalty ‖w‖², it is also never further above it than ‖gradient‖².
        decrease = -step * np.vecdot(gradient, direction)
        suboptimality = np.minimum(np.vecdot(gradient, gradient), decrease + last_decrease)
        continues = suboptimality > TOLERANCE * value

        unsolved = unsolved[continues]
        value = value[continues] - decrease[continues]
        curvature = curvature[continues]
        last_direction = direction[continues]
        last_gradient = gradient[continues]
        last_squared_norm = squared_norm[continues]
        last_decrease = decrease[continues]
    return unsolved


def _gradient(x: Floats, signs: Floats, loss_weight: float, w: Floats, slack: Floats) -> Floats:
    """Return each problem's gradient, with the shape (n_problems, n_features)."""
    hinge = np.maximum(slack, 0)
    negative_loss_gradient = weighted_sums(x, signs * hinge).astype(np.float64)
    return w - loss_weight * negative_loss_gradient


def _approximate_curvature(problems: Problems, loss_weight: float, slack: Floats) -> Floats:
    """Return each problem's approximate curvature along each eigenvector of XᵀX.

    The true Hessian sums over the active examples only. That sum is approximated by the sum over
    all examples, which is XᵀX, times the share of them that is active.
    """
    n_examples = slack.shape[1]
    n_active = np.count_nonzero(slack > 0, axis=1)
    active_share = np.maximum(n_active, 1) / n_examples
    return 1 + loss_weight * active_share[:, None] * problems.eigenvalues


def _precondition(gradient: Floats, eigenvectors: Floats, curvature: Floats) -> Floats:
    """Multiply each gradient by the inverse of its problem's approximate Hessian."""
    in_eigenbasis = weighted_sums(eigenvectors, gradient.astype(np.float32))
    scaled = in_eigenbasis / curvature
    return scores(eigenvectors, scaled.astype(np.float32)).astype(np.float64)
