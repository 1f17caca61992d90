"""Products of the examples with a few vectors, which is where the solver spends its time.

BLAS's matrix product first repacks the examples, and with few vectors that costs more than the
arithmetic. Matrix-vector products do not, and on one cached block at a time they read memory once.
"""

import numpy as np

from dgflow.svc.line_search import Floats

FEW_VECTORS = 12
BLOCK_BYTES = 2**18
# With AVX-512, OpenBLAS has kernels for small matrices that repack nothing either, and are faster.
HAS_SMALL_KERNELS = "X86_V4" in np.show_config("dicts")["SIMD Extensions"].get("found", ())


def scores(x: Floats, w: Floats) -> Floats:
    """`w @ x.T`"""
    if len(w) > FEW_VECTORS:
        return (x @ w.T).T
    blocks, rest = _in_blocks(x)
    by_block = w @ blocks.mT if HAS_SMALL_KERNELS else (blocks[:, None] @ w[:, :, None])[..., 0]
    return np.concatenate([by_block.swapaxes(0, 1).reshape(len(w), -1), w @ rest.T], axis=1)


def weighted_sums(x: Floats, weights: Floats) -> Floats:
    """`weights @ x`"""
    if len(weights) > FEW_VECTORS:
        return weights @ x
    blocks, rest = _in_blocks(x)
    whole = len(x) - len(rest)
    head = weights[:, :whole].reshape(len(weights), *blocks.shape[:2]).swapaxes(0, 1).copy()
    by_block = head @ blocks if HAS_SMALL_KERNELS else (head[:, :, None] @ blocks[:, None])[:, :, 0]
    return by_block.sum(axis=0) + weights[:, whole:] @ rest


def _in_blocks(x: Floats) -> tuple[Floats, Floats]:
    rows = max(16, BLOCK_BYTES // max(1, x[:1].nbytes) // 16 * 16)
    count = len(x) // rows
    return x[: count * rows].reshape(count, rows, x.shape[1]), x[count * rows :]
