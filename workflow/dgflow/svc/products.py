"""Products of the matrix of examples with a few vectors, which take most of the solver's time.

`scores` and `weighted_sums` are for dense examples, and `SparseMatrix` has both for sparse ones.

BLAS starts a matrix product by repacking the examples, and with few vectors that costs more than
the arithmetic. Matrix-vector products repack nothing. They are done here on one block of rows at a
time, which stays in the CPU's cache, so that the examples are still read from memory only once.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from dgflow.svc.line_search import Floats

if TYPE_CHECKING:
    from scipy.sparse import csc_array, csr_array

# With more vectors than this, an ordinary matrix product is faster.
MAX_VECTORS_FOR_BLOCKS = 12
BLOCK_BYTES = 2**18
BLOCK_ROWS_MULTIPLE = 16
# With AVX-512, OpenBLAS has kernels for small matrices that repack nothing either, and are faster.
HAS_SMALL_KERNELS = "X86_V4" in np.show_config("dicts")["SIMD Extensions"].get("found", ())

# SciPy's sparse products take about this many times as long for each entry as dense ones.
SPARSE_SLOWDOWN = 5
# They work on this many vectors at once, and are slow on any that are left over.
SPARSE_VECTORS_MULTIPLE = 4


def scores(x: Floats, w: Floats) -> Floats:
    """Return ``w @ x.T``, which has the shape (n_vectors, n_examples)."""
    n_vectors = len(w)
    if n_vectors > MAX_VECTORS_FOR_BLOCKS:
        return w @ x.T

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


@dataclass(frozen=True)
class SparseMatrix:
    """Examples that are mostly zeros, apart from a few columns such as the commonest words'.

    Attributes
    ----------
    dense_columns : ndarray of int
        The columns that have too few zeros to be worth skipping.
    dense : ndarray of shape (n_examples, n_dense_columns)
        Their values.
    sparse : csc_array of shape (n_examples, n_features)
        The values of the other columns.
    sparse_transposed : csc_array of shape (n_features, n_examples)
        The same values again, because SciPy is fastest on a matrix that is stored by column.
    """

    dense_columns: NDArray[np.intp]
    dense: Floats
    sparse: "csc_array"
    sparse_transposed: "csc_array"

    @classmethod
    def from_dense(cls, x: Floats) -> Self:
        """Return the sparse form of an array of shape (n_examples, n_features)."""
        # SciPy is slow to import, and dense examples do not need it.
        from scipy.sparse import csc_array

        n_examples, n_features = x.shape
        rows, columns = np.divmod(np.flatnonzero(x != 0), n_features)
        is_dense = SPARSE_SLOWDOWN * np.bincount(columns, minlength=n_features) > n_examples
        in_sparse_column = ~is_dense[columns]
        positions = (rows[in_sparse_column], columns[in_sparse_column])
        sparse = csc_array((x[positions], positions), shape=x.shape)
        return cls(np.flatnonzero(is_dense), x[:, is_dense], sparse, sparse.T.tocsc())

    @classmethod
    def from_scipy(cls, x: "csr_array") -> Self:
        """Return the sparse form of a SciPy array of shape (n_examples, n_features)."""
        sparse = x.tocsc(copy=True)
        n_per_column = np.diff(sparse.indptr)
        is_dense = SPARSE_SLOWDOWN * n_per_column > x.shape[0]
        dense_columns = np.flatnonzero(is_dense)
        dense = sparse[:, dense_columns].toarray()
        sparse.data[np.repeat(is_dense, n_per_column)] = 0
        sparse.eliminate_zeros()
        return cls(dense_columns, dense, sparse, sparse.T.tocsc())

    @property
    def effective_size(self) -> int:
        """The number of entries of a dense matrix whose products take as long."""
        return self.dense.size + SPARSE_SLOWDOWN * self.sparse.nnz

    def squared(self) -> Self:
        """Return the matrix with each entry squared."""
        return replace(
            self,
            dense=self.dense**2,
            sparse=self.sparse.power(2),
            sparse_transposed=self.sparse_transposed.power(2),
        )

    def scores(self, w: Floats) -> Floats:
        """Return ``w @ x.T``, which has the shape (n_vectors, n_examples)."""
        all_scores = w[:, self.dense_columns] @ self.dense.T
        all_scores += _multiply_each(self.sparse, w)
        return all_scores

    def weighted_sums(self, weights: Floats) -> Floats:
        """Return ``weights @ x``, which has the shape (n_vectors, n_features)."""
        sums = _multiply_each(self.sparse_transposed, weights).copy()
        sums[:, self.dense_columns] = weights @ self.dense
        return sums


def _multiply_each(matrix: "csc_array", vectors: Floats) -> Floats:
    """Return ``vectors @ matrix.T``."""
    n_vectors, length = vectors.shape
    # SciPy has a faster routine for a single vector.
    n_padding = 0 if n_vectors == 1 else -n_vectors % SPARSE_VECTORS_MULTIPLE
    columns = np.zeros((length, n_vectors + n_padding), vectors.dtype)
    columns[:, :n_vectors] = vectors.T
    return (matrix @ columns).T[:n_vectors]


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
