"""The exact minimum of the squared hinge objective along a line, for many problems at once.

Here and in the solvers, a problem is: minimise `weight · Σ max(0, slack)² + ‖w‖²`, where an
example's slack is `1 − y w·x` and `weight` is C/n. Each row of an array is one problem.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]

NEWTON_STEPS_AT_MOST = 40


def objective(weight: float, w: Floats, slack: Floats) -> Floats:
    violation = np.maximum(slack, 0)
    return weight * np.vecdot(violation, violation).astype(np.float64) + np.vecdot(w, w)


def best_step(
    weight: float, w: Floats, slack: Floats, direction: Floats, gain: Floats, precision: float
) -> Floats:
    """The best t ≥ 0 for `w + t · direction`, along which slack becomes `slack − t · gain`."""
    along, length = np.vecdot(w, direction), np.vecdot(direction, direction) + 1e-300
    step, low, high = np.zeros(len(w)), np.zeros(len(w)), np.full(len(w), np.inf)
    moved = slack
    for _ in range(NEWTON_STEPS_AT_MOST):
        active_gain = gain * (moved > 0)
        slope = along + step * length - weight * np.vecdot(active_gain, moved).astype(np.float64)
        curvature = length + weight * np.vecdot(active_gain, gain).astype(np.float64)
        low, high = np.where(slope <= 0, step, low), np.where(slope > 0, step, high)
        # The slope is piecewise linear, so Newton's method can cycle; then bisect.
        proposal = step - slope / curvature
        proposal = np.where((proposal < low) | (proposal > high), (low + high) / 2, proposal)
        if np.all(np.abs(proposal - step) <= precision * proposal):
            return proposal
        step = proposal
        moved = slack - step[:, None].astype(slack.dtype) * gain
    return low
