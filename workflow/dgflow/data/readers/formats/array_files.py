"""Open the files that hold matrices, dense or sparse: NumPy's, MATLAB's and svmlight's."""

import io
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from dgflow.core.errors import DgflowError
from dgflow.core.text import encoding_of, open_text

SVMLIGHT_SUFFIXES = (".svm", ".svmlight", ".libsvm")
ARRAY_SUFFIXES = (".npz", ".mat", ".npy", *SVMLIGHT_SUFFIXES)
# The features have this name by default, as does a matrix that its file gives no name.
FEATURES_NAME = "X"

NamedArrays = Mapping[str, Any]
"""Each value is a NumPy array, or one of SciPy's sparse arrays in compressed rows."""


@contextmanager
def open_arrays(path: Path) -> Iterator[NamedArrays]:
    """Open a file as arrays by name, and turn any failure to read them into a `DgflowError`."""
    suffix = path.suffix.casefold()
    try:
        with path.open("rb") as file:
            if suffix == ".npz":
                yield _load_npz(file)
            elif suffix == ".npy":
                yield {FEATURES_NAME: np.lib.format.read_array(file)}
            elif suffix == ".mat":
                yield _load_mat(file)
            else:
                yield _load_svmlight(path)
    except DgflowError:
        raise
    except Exception as error:  # These parsers raise many kinds of error.
        cause = str(error)
        if "pickle" in cause:
            cause = (
                "it holds pickled Python objects. Convert arrays of names with `.astype(str)`, "
                "and save a sparse matrix with `scipy.sparse.save_npz`"
            )
        elif "v7.3" in cause:
            cause = "it is in MATLAB's format 7.3. Save it again with `-v7`"
        raise DgflowError(f"{path} cannot be read: {cause}") from error


def _load_npz(file: BinaryIO) -> NamedArrays:
    """Return the arrays in an `.npz` file, with the parts of a sparse matrix put together."""
    stored = np.lib.npyio.NpzFile(file)
    if "data" not in stored or "shape" not in stored:
        return stored
    from scipy import sparse

    if "format" in stored:
        file.seek(0)
        matrix = sparse.load_npz(file)
    elif "indices" in stored and "indptr" in stored:
        shape = tuple(stored["shape"])
        is_by_row = len(stored["indptr"]) == shape[0] + 1
        compressed = sparse.csr_array if is_by_row else sparse.csc_array
        matrix = compressed((stored["data"], stored["indices"], stored["indptr"]), shape)
    else:
        return stored
    parts = ("data", "shape", "format", "indices", "indptr", "row", "col", "offsets", "_is_array")
    others = {name: stored[name] for name in stored if name not in parts}
    return {FEATURES_NAME: _compress_rows(matrix), **others}


def _load_mat(file: BinaryIO) -> NamedArrays:
    """Return the variables in a MATLAB file. A sparse vector, as of labels, is made dense."""
    from scipy.io import loadmat
    from scipy.sparse import issparse

    arrays = {}
    for name, array in loadmat(file).items():
        if issparse(array):
            array = array.toarray() if 1 in array.shape else _compress_rows(array)
        if not name.startswith("__"):  # SciPy adds entries such as `__header__`.
            arrays[name] = array
    return arrays


def _compress_rows(matrix: Any) -> Any:
    """Return a sparse matrix in compressed rows, or raise an error if its indices are damaged."""
    from scipy.sparse import csr_array

    # SciPy does not check indices before it uses them, and would write outside its arrays.
    if hasattr(matrix, "check_format"):
        matrix.check_format(full_check=True)
    return csr_array(matrix)


def is_svmlight(path: Path) -> bool:
    """Return whether a file has the suffix of svmlight's format, which LIBSVM uses too."""
    return path.suffix.casefold() in SVMLIGHT_SUFFIXES


def _load_svmlight(path: Path) -> NamedArrays:
    """Return an svmlight file's features, labels and groups, which it calls `qid`.

    Each feature is in the column of its index, so column 0 is empty if the indices start at 1.
    """
    from sklearn.datasets import load_svmlight_file

    with open_text(path, encoding_of(path)) as text:
        file = io.BytesIO(b"\n".join(line.strip().encode() for line in text))
    try:
        matrix, labels, groups = load_svmlight_file(file, zero_based=True, query_id=True)
    except ValueError as error:
        raise ValueError(
            f"a line is not in svmlight format, such as `1 3:0.5 7:2` ({error})"
        ) from error
    arrays = {FEATURES_NAME: _compress_rows(matrix), "label": labels}
    return arrays | {"group": groups} if len(groups) > 0 else arrays


def svmlight_indices(paths: Iterable[Path]) -> range:
    """Return the indices of the features that svmlight files share.

    A file leaves out zeros, so it cannot show by itself where the indices start and end.
    """
    first_index = 1
    stop = 1
    for path in paths:
        with open_arrays(path) as stored:
            matrix = stored[FEATURES_NAME]
        first_index = min(first_index, int(matrix.indices.min(initial=1)))
        stop = max(stop, matrix.shape[1])
    return range(first_index, stop)


def svmlight_indices_for_model(path: Path, width: int) -> range:
    """Return the indices in an svmlight file of a model's `width` features."""
    indices = svmlight_indices([path])
    if len(indices) > width:
        raise DgflowError(f"the model takes {width} features, but {path} has {len(indices)}.")
    if indices.start == 1 and len(indices) < width:
        raise DgflowError(
            f"{path} does not show whether its features are numbered from 0 or from 1. If from 0, "
            f"add `0:0` as the first feature of any line. If from 1, add `{width}:0` as the last."
        )
    return range(indices.start, indices.start + width)
