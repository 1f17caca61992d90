"""Follows the one-vs-rest squared hinge problems from small C upward, each start warm."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from dgflow.svc import newton
from dgflow.svc.conjugate import Problems, descend
from dgflow.svc.line_search import Floats, best_step

LARGEST_JUMP = 4.0
# Beyond this many steps, a small gain no longer shows that conjugate gradients are near the end.
BUDGET_RANGE = (6, 45)


def solve_path(x: Floats, signs: Floats, cs: Floats) -> tuple[Floats, NDArray[np.bool_]]:
    """Minimises `(C/n) Σ max(0, 1 − y w·x)² + ‖w‖²` for each C and each row of `signs`.

    Returns the weights, of shape (Cs, problems, features), and whether each C converged.
    """
    if x.shape[1] <= len(x):
        eigenvalues, eigenvectors = np.linalg.eigh(x.T @ x)
        # Constant features leave entries near zero, whose products are denormal and very slow.
        eigenvectors[np.abs(eigenvectors) < 1e-15] = 0
        return _follow(Problems(x, signs, np.maximum(eigenvalues, 0), eigenvectors), cs)
    # The solution lies in the span of the examples, so solve it there.
    blocks = (x[:, start : start + 1024].astype(np.float64) for start in range(0, x.shape[1], 1024))
    eigenvalues, left = np.linalg.eigh(sum(block @ block.T for block in blocks))
    kept = eigenvalues > 1e-14 * eigenvalues[-1]
    lengths, left = np.sqrt(eigenvalues[kept]), left[:, kept]
    axes = np.eye(len(lengths), dtype=np.float32)
    w, converged = _follow(
        Problems((left * lengths).astype(np.float32), signs, lengths**2, axes), cs
    )
    mixtures = w / lengths @ left.T
    parts = [mixtures @ x[:, start : start + 1024] for start in range(0, x.shape[1], 1024)]
    return np.concatenate(parts, axis=-1), converged


def _follow(problems: Problems, cs: Floats) -> tuple[Floats, NDArray[np.bool_]]:
    (examples, features), count = problems.x.shape, len(problems.signs)
    w, slack = np.zeros((count, features)), np.ones((count, examples), np.float32)
    earlier = w.copy(), slack.copy()
    is_hard = np.zeros(count, bool)
    solutions, converged = {}, {}
    # Below this C the penalty outweighs the data in most directions, so zero is a warm start.
    easy = examples / max(float(problems.eigenvalues.mean()), 1e-30) if features else np.inf
    for c in _with_stepping_stones(np.unique(cs), easy):
        weight, latest = c / examples, (w.copy(), slack.copy())
        direction, gain = w - earlier[0], earlier[1] - slack
        step = np.minimum(best_step(weight, w, slack, direction, gain, precision=0.05), 4)
        w += step[:, None] * direction
        slack -= step[:, None].astype(np.float32) * gain
        earlier = latest

        easy_ones = np.flatnonzero(~is_hard)
        is_hard[
            descend(problems, weight, w, slack, easy_ones, _budget(slack[easy_ones], features))
        ] = True
        converged[c] = True
        for k in np.flatnonzero(is_hard):
            w[k], slack[k], solved = newton.polish(
                problems.x, problems.signs[k], weight, w[k], slack[k]
            )
            converged[c] &= solved
        solutions[c] = w.copy()
    return np.stack([solutions[c] for c in cs]), np.array([converged[c] for c in cs])


def _with_stepping_stones(cs: Floats, easy: float) -> Iterator[float]:
    reached = easy / LARGEST_JUMP
    for c in cs.tolist():
        while (reached := reached * LARGEST_JUMP) < c / 1.01:
            yield reached
        reached = max(c, easy / LARGEST_JUMP)
        yield c


def _budget(slack: Floats, features: int) -> int:
    """The conjugate gradient steps that cost as much as solving by Newton's method would."""
    count, examples = slack.shape
    by_newton = newton.cost(np.count_nonzero(slack > 0, axis=1), examples, features).sum()
    # With few problems a step is bound by reading the examples, not by arithmetic.
    per_step = 4 * examples * max(features, 1) * (count + 20)
    return int(np.clip(2 * by_newton / per_step, *BUDGET_RANGE))
