"""Solvers of the linear systems (A + αI) x = b, for one matrix A and many positive shifts α.

A is symmetric and has no negative eigenvalues. Both solvers bring it to tridiagonal form, which
does not depend on α. So all of the systems together cost little more than one of them.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dgflow.evaluation.temperature import Floats

# LAPACK works on blocks of up to this many columns, if it is given the space.
LAPACK_BLOCK_SIZE = 32
SHIFT_GROWTH = 4
# Conjugate gradients stop when the residual is this share of b.
TOLERANCE = 1e-6
MAX_STEPS = 2000


class Solutions(NamedTuple):
    """A row of `x` for each shift, and whether that row solves its system."""

    x: Floats
    converged: NDArray[np.bool_]


def solve_by_decomposition(matrix: Floats, target: Floats, shifts: Floats) -> Solutions:
    """Solve the systems with one decomposition A = Q T Qᵀ, where T is tridiagonal.

    Each system then becomes (T + αI) Qᵀx = Qᵀb, which takes linear time. An eigendecomposition
    would serve too, but it starts with this one and takes about four times as long in all.

    Parameters
    ----------
    matrix : array of shape (size, size)
        The matrix A, in float64.
    target : array of shape (size,)
        The vector b.
    shifts : array of shape (shifts,)
    """
    # SciPy is slow to import, and planning imports this module.
    from scipy.linalg import lapack

    size = len(target)
    if size == 1:
        return Solutions(target / (matrix + shifts[:, None]), np.ones(len(shifts), bool))

    # With the large entries first, their rounding errors do not swamp the small ones.
    order = np.argsort(-matrix.diagonal(), kind="stable")
    ordered = matrix.take(order, axis=0).take(order, axis=1)
    # LAPACK works in place on a column-major array, which the transpose is.
    packed, diagonal, off_diagonal, factors, _ = lapack.dsytrd(
        ordered.T, lower=True, lwork=LAPACK_BLOCK_SIZE * size, overwrite_a=True
    )
    reflectors = np.asfortranarray(packed[1:, :-1])

    def multiply_by_q(columns: Floats, transpose: bool) -> Floats:
        # Q is a product of reflections, none of which changes the first row.
        workspace = LAPACK_BLOCK_SIZE * (size + columns.shape[1])
        operation = "T" if transpose else "N"
        other_rows, _, _ = lapack.dormqr(
            "L", operation, reflectors, factors, columns[1:], workspace
        )
        return np.vstack([columns[:1], other_rows])

    rotated_target = multiply_by_q(target[order, None], transpose=True)
    rotated = _solve_tridiagonal(diagonal, off_diagonal, rotated_target, shifts)
    x = np.empty_like(rotated.x)
    x[:, order] = multiply_by_q(rotated.x.T, transpose=False).T
    return Solutions(x, rotated.converged)


def _solve_tridiagonal(
    diagonal: Floats, off_diagonal: Floats, target: Floats, shifts: Floats
) -> Solutions:
    """Solve the systems of a tridiagonal matrix, whose `target` is a single column.

    Rounding can leave a singular matrix with an eigenvalue just below zero. A shift that is too
    small to make up for that is raised until it does, and is reported as not converged.
    """
    from scipy.linalg import lapack

    x = np.empty((len(shifts), len(diagonal)))
    converged = np.ones(len(shifts), bool)
    for index, shift in enumerate(shifts):
        *_, solution, failure = lapack.dptsv(diagonal + shift, off_diagonal, target)
        raised_shift = shift
        while failure and np.isfinite(raised_shift):
            converged[index] = False
            raised_shift *= SHIFT_GROWTH
            *_, solution, failure = lapack.dptsv(diagonal + raised_shift, off_diagonal, target)
        x[index] = solution[:, 0]
    return Solutions(x, converged)


def solve_by_iteration(
    multiply: Callable[[Floats], Floats], target: Floats, shifts: Floats
) -> Solutions:
    """Solve the systems with multi-shift conjugate gradients, which never form A.

    Ordinary conjugate gradients run on the hardest system, which has the smallest shift. The
    residual of every other system is a multiple of its residual, so they need no products of their
    own (Jegerlehner, 1996, "Krylov space solvers for shifted linear systems").

    Parameters
    ----------
    multiply : callable
        Returns the product of A with a vector.
    target : array of shape (size,)
        The vector b.
    shifts : array of shape (shifts,)
    """
    smallest_shift = shifts.min()
    extra_shifts = shifts - smallest_shift
    x = np.zeros((len(shifts), len(target)))

    # These describe the hardest system.
    residual = target.copy()
    direction = target.copy()
    squared_residual = residual @ residual
    small_enough = TOLERANCE**2 * squared_residual
    last_step = 1.0
    momentum = 0.0

    # These have an entry for each system. `scale` is its residual over that of the hardest one.
    directions = np.tile(target, (len(shifts), 1))
    scale = np.ones(len(shifts))
    shrinkage = np.ones(len(shifts))

    for _ in range(MAX_STEPS):
        unsolved = np.flatnonzero(scale**2 * squared_residual > small_enough)
        if len(unsolved) == 0:
            break
        product = multiply(direction) + smallest_shift * direction
        step = float(squared_residual / (direction @ product))
        carried_over = momentum * step / last_step * (1 - shrinkage)
        shrinkage = 1 / (1 + step * extra_shifts + carried_over)
        scale *= shrinkage

        residual -= step * product
        momentum = float(residual @ residual / squared_residual)
        squared_residual *= momentum
        direction = residual + momentum * direction
        last_step = step

        for system in unsolved:
            x[system] += step * shrinkage[system] * directions[system]
            directions[system] *= momentum * shrinkage[system] ** 2
            directions[system] += scale[system] * residual
    return Solutions(x, converged=scale**2 * squared_residual <= small_enough)
