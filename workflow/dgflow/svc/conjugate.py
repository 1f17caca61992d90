"""Conjugate gradients on all one-vs-rest problems at once, with one shared preconditioner."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dgflow.svc.line_search import Floats, best_step, objective
from dgflow.svc.products import scores, weighted_sums

# Of the objective: the most that two steps in a row may gain if a problem is to count as solved.
TOLERANCE = 1.5e-6


@dataclass(frozen=True)
class Problems:
    """The examples, each problem's ±1 labels, and the eigendecomposition of XᵀX."""

    x: Floats
    signs: Floats
    eigenvalues: Floats
    eigenvectors: Floats

    def margins(self, w: Floats, which: NDArray[np.intp]) -> Floats:
        return self.signs[which] * scores(self.x, w.astype(np.float32))


def descend(
    problems: Problems,
    weight: float,
    w: Floats,
    slack: Floats,
    which: NDArray[np.intp],
    budget: int,
) -> NDArray[np.intp]:
    """Improves the rows `which` of `w` and `slack` in place; returns those left unsolved."""
    value = objective(weight, w[which], slack[which])
    # The Hessian sums over active examples only; their share scales the sum over all.
    share = np.count_nonzero(slack[which] > 0, axis=1)[:, None] / slack.shape[1]
    curvature = 1 + weight * np.maximum(share, 1 / slack.shape[1]) * problems.eigenvalues
    direction, old_gradient = np.zeros_like(w[which]), np.zeros_like(w[which])
    old_size, old_gain = np.full(len(which), np.inf), np.full(len(which), np.inf)
    for _ in range(budget):
        if not len(which):
            break
        here, loose = w[which], slack[which]
        pull = weighted_sums(problems.x, problems.signs[which] * np.maximum(loose, 0))
        gradient = here - weight * pull.astype(np.float64)
        rotated = weighted_sums(problems.eigenvectors, gradient.astype(np.float32)) / curvature
        scaled = scores(problems.eigenvectors, rotated.astype(np.float32)).astype(np.float64)
        size = np.vecdot(gradient, scaled) + 1e-300
        polak_ribiere = np.maximum(0, np.vecdot(gradient - old_gradient, scaled) / old_size)
        direction = polak_ribiere[:, None] * direction - scaled
        uphill = np.vecdot(direction, gradient) >= 0
        direction[uphill] = -scaled[uphill]

        gain = problems.margins(direction, which)
        step = best_step(weight, here, loose, direction, gain, precision=0.05)
        w[which] = here + step[:, None] * direction
        slack[which] = loose - step[:, None].astype(np.float32) * gain

        gained = -step * np.vecdot(gradient, direction)
        # The penalty alone makes ‖gradient‖² a bound on what is left to gain.
        left = np.minimum(np.vecdot(gradient, gradient), gained + old_gain)
        going = left > TOLERANCE * value
        which, value, curvature = which[going], (value - gained)[going], curvature[going]
        direction, old_gradient = direction[going], gradient[going]
        old_size, old_gain = size[going], gained[going]
    return which
