"""The complexity measure of a two-layer network.

This module imports torch only when it is given tensors, so it can be used without loading torch.
"""

from typing import Any

import numpy as np

RELEASE = 1, "a6b3be2f63a4"


def two_layer_complexity(first: Any, first_initial: Any, second: Any) -> Any:
    """Return ‖V‖_F (‖U − U⁰‖_F + ‖U⁰‖₂), which is equation 7 of the complexity paper.

    ‖·‖_F is the Frobenius norm, and ‖·‖₂ is the spectral norm.

    Parameters
    ----------
    first : array or tensor of shape (hidden units, inputs)
        The first layer's weights, U.
    first_initial : array or tensor of shape (hidden units, inputs)
        The first layer's weights before training, U⁰.
    second : array or tensor of shape (classes, hidden units)
        The second layer's weights, V.

    Returns
    -------
    float or tensor
        Arrays give a float. Tensors give a scalar tensor that can be differentiated.

    Examples
    --------
    >>> import dgflow
    >>> dgflow.two_layer_complexity([[3, 0], [0, 1]], [[1, 0], [0, 1]], [[3, 4]])
    15.0
    """
    is_tensor = hasattr(first, "requires_grad")
    if is_tensor:
        from torch import linalg

        second_norm = linalg.norm(second)
        distance_moved = linalg.norm(first - first_initial)
        return second_norm * (distance_moved + linalg.norm(first_initial, 2))

    first = np.asarray(first, dtype=np.float64)
    first_initial = np.asarray(first_initial, dtype=np.float64)
    second = np.asarray(second, dtype=np.float64)
    distance_moved = np.linalg.norm(first - first_initial)
    return float(np.linalg.norm(second) * (distance_moved + _spectral_norm(first_initial)))


def _spectral_norm(matrix: Any) -> Any:
    """Return the largest singular value, by way of the smaller Gram matrix.

    This is many times faster than the singular value decomposition that `np.linalg.norm` uses.
    """
    rows, columns = matrix.shape
    gram = matrix @ matrix.T if rows < columns else matrix.T @ matrix
    return np.sqrt(np.linalg.eigvalsh(gram)[-1])
