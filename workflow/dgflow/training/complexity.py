"""The capacity measure of a two-layer network. It needs no torch, and accepts its tensors."""

from typing import Any

import numpy as np

RELEASE = 1, "5938193f3b6d"


def two_layer_complexity(first: Any, first_initial: Any, second: Any) -> Any:
    """Equation 7 of the complexity paper: ‖V‖_F (‖U − U⁰‖_F + ‖U⁰‖₂).

    The arguments are the weight matrices U, U⁰ and V. Arrays give a float; torch tensors give a
    tensor that can be differentiated.
    """
    if hasattr(first, "requires_grad"):
        from torch import linalg

        return linalg.norm(second) * (
            linalg.norm(first - first_initial) + linalg.norm(first_initial, 2)
        )
    u, u0, v = (np.asarray(matrix, dtype=np.float64) for matrix in (first, first_initial, second))
    # Many times faster than the singular value decomposition that np.linalg.norm would use.
    spectral = np.sqrt(np.linalg.eigvalsh(u0 @ u0.T if len(u0) < len(u0.T) else u0.T @ u0)[-1])
    return float(np.linalg.norm(v) * (np.linalg.norm(u - u0) + spectral))
