"""The squared hinge objective, and its minimisation along a line.

The package's docstring defines the objective. Each row of an array here is one problem.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]

MAX_ITERATIONS = 40
# Adding this to a denominator avoids a division by zero, and changes no other result.
TINY = 1e-300


def objective(loss_weight: float, w: Floats, slack: Floats) -> Floats:
    """Return the value of each problem's objective, given its weights and its examples' slack."""
    hinge = np.maximum(slack, 0)
    loss = np.vecdot(hinge, hinge).astype(np.float64)
    return loss_weight * loss + np.vecdot(w, w)


def best_step(
    loss_weight: float,
    w: Floats,
    slack: Floats,
    direction: Floats,
    margin_change: Floats,
    tolerance: float,
) -> Floats:
    """Return for each problem the step t ≥ 0 that minimises the objective at ``w + t * direction``.

    This is Newton's method on the objective's slope along the line, safeguarded by bisection.

    Parameters
    ----------
    loss_weight : float
        C divided by the number of examples.
    w : ndarray of shape (n_problems, n_features)
        The weights at which the line starts.
    slack : ndarray of shape (n_problems, n_examples)
        The slack of each example at `w`.
    direction : ndarray of shape (n_problems, n_features)
        The direction of the line.
    margin_change : ndarray of shape (n_problems, n_examples)
        The amount by which a step of 1 raises each margin, and so lowers each slack.
    tolerance : float
        The search ends when no step changes by more than this share of itself.

    Returns
    -------
    ndarray of shape (n_problems,)
        The steps.
    """
    # All slopes and curvatures are half of the true ones, which cancels in a Newton step.
    penalty_slope = np.vecdot(w, direction)
    penalty_curvature = np.vecdot(direction, direction) + TINY

    step = np.zeros(len(w))
    slack_at_step = slack
    # The best step always lies between these bounds.
    lower = np.zeros(len(w))
    upper = np.full(len(w), np.inf)

    for _ in range(MAX_ITERATIONS):
        active_change = margin_change * (slack_at_step > 0)
        loss_slope = -np.vecdot(active_change, slack_at_step).astype(np.float64)
        loss_curvature = np.vecdot(active_change, margin_change).astype(np.float64)
        slope = penalty_slope + step * penalty_curvature + loss_weight * loss_slope
        curvature = penalty_curvature + loss_weight * loss_curvature

        lower = np.where(slope <= 0, step, lower)
        upper = np.where(slope > 0, step, upper)

        # The slope is piecewise linear, so Newton's method can cycle. Bisection prevents that.
        newton_step = step - slope / curvature
        is_out_of_bounds = (newton_step < lower) | (newton_step > upper)
        next_step = np.where(is_out_of_bounds, (lower + upper) / 2, newton_step)
        if np.all(np.abs(next_step - step) <= tolerance * next_step):
            return next_step

        step = next_step
        slack_at_step = slack - step[:, None].astype(slack.dtype) * margin_change

    # The search did not settle, but a step to the lower bound is sure not to go uphill.
    return lower
