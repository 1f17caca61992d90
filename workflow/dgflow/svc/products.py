"""Products of the matrix of examples with a few vectors, which take most of the solver's time.

BLAS starts a matrix product by repacking the examples, and with few vectors that costs more than
the arithmetic. Matrix-vector products repack nothing. They are done here on one block of rows at a
time, which stays in the CPU's cache, so that the examples are still read from memory only once.
"""

import numpy as np

from dgflow.svc.line_search import Floats

# With more vectors than this, an ordinary matrix product is faster.
MAX_VECTORS_FOR_BLOCKS = 12
BLOCK_BYTES = 2**18
BLOCK_ROWS_MULTIPLE = 16
# With AVX-512, OpenBLAS has kernels for small matrices that repack nothing either, and are faster.
HAS_SMALL_KERNELS = "X86_V4" in np.show_config("dicts")["SIMD Extensions"].get("found", ())


def scores(x: Floats, w: Floats) -> Floats:
    """Return ``w @ x.T``, which has the shape (n_vectors, n_examples)."""
    n_vectors = len(w)
    if n_vectors > MAX_VECTORS_FOR_BLOCKS:
        return (x @ w.T).T

    blocks, last_rows = _split_into_blocks(x)
    # Either way, `block_scores` has the shape (n_blocks, n_vectors, rows_per_block).
    if HAS_SMALL_KERNELS:
        block_scores = w @ blocks.mT
    else:
        column_vectors = w[:, :, None]
        block_scores = (blocks[:, None] @ column_vectors).squeeze(axis=3)

    joined = block_scores.swapaxes(0, 1).reshape(n_vectors, -1)
    return np.concatenate([joined, w @ last_rows.T], axis=1)


def weighted_sums(x: Floats, weights: Floats) -> Floats:
    """Return ``weights @ x``, which has the shape (n_vectors, n_features)."""
    n_vectors = len(weights)
    if n_vectors > MAX_VECTORS_FOR_BLOCKS:
        return weights @ x

    blocks, last_rows = _split_into_blocks(x)
    n_blocks, rows_per_block, _ = blocks.shape
    n_block_rows = n_blocks * rows_per_block
    block_weights = weights[:, :n_block_rows].reshape(n_vectors, n_blocks, rows_per_block)
    block_weights = block_weights.swapaxes(0, 1).copy()
    last_weights = weights[:, n_block_rows:]

    # Either way, `block_sums` has the shape (n_blocks, n_vectors, n_features).
    if HAS_SMALL_KERNELS:
        block_sums = block_weights @ blocks
    else:
        row_vectors = block_weights[:, :, None]
        block_sums = (row_vectors @ blocks[:, None]).squeeze(axis=2)

    return block_sums.sum(axis=0) + last_weights @ last_rows


def _split_into_blocks(x: Floats) -> tuple[Floats, Floats]:
    """Return a view of shape (n_blocks, rows_per_block, n_features), and the rows left over."""
    n_rows, n_features = x.shape
    bytes_per_row = max(1, n_features * x.itemsize)
    rows_that_fit = BLOCK_BYTES // bytes_per_row
    rows_per_block = BLOCK_ROWS_MULTIPLE * max(1, rows_that_fit // BLOCK_ROWS_MULTIPLE)

    n_blocks = n_rows // rows_per_block
    n_block_rows = n_blocks * rows_per_block
    blocks = x[:n_block_rows].reshape(n_blocks, rows_per_block, n_features)
    return blocks, x[n_block_rows:]
