"""Read ready features from NumPy's, MATLAB's and svmlight's files. Each is loaded whole."""

import math
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dgflow.core.errors import DgflowError, suggest
from dgflow.core.names import quoted
from dgflow.data.example import Reading
from dgflow.data.label_types import LabelType
from dgflow.data.readers.formats.array_files import (
    FEATURES_NAME,
    NamedArrays,
    is_svmlight,
    open_arrays,
    svmlight_indices_for_model,
)
from dgflow.data.readers.formats.base import BLOCK_BYTES, BYTES_PER_CELL
from dgflow.data.readers.tables.choose_files import LABEL_WORDS
from dgflow.data.readers.tables.source_file import MissingDomainError, SourceFile

# These are NumPy's codes for floats, signed and unsigned integers, and booleans.
NUMERIC_KINDS = "fiub"
LABEL_TYPE_BY_KIND: dict[str, LabelType] = {
    "f": "float",
    "i": "integer",
    "u": "integer",
    "b": "boolean",
}
MAX_ARRAYS_SUGGESTED = 4
USUAL_ARRAY_NAMES = {"label": LABEL_WORDS, "domain": {"domain"}, "group": {"group"}}


class ArrayData(NamedTuple):
    """The examples in one file of arrays.

    Attributes
    ----------
    features : array or scipy.sparse.csr_array, of shape (n_examples, n_features)
        The features, which may still hold values that are not finite.
    texts_by_role : dict of str to list of str
        One text for each example, for each of the roles (such as "label") that the file has.
    label_type : str
        The type in which the file stores its labels.
    """

    features: Any
    texts_by_role: dict[str, list[str]]
    label_type: LabelType = "text"

    def dense_batches(self) -> Iterator[tuple[slice, NDArray[Any]]]:
        """Yield a few megabytes of the features at a time, as the rows' positions and an array."""
        n_examples, n_features = self.features.shape
        n_rows = max(1, BLOCK_BYTES // (BYTES_PER_CELL * n_features))
        for start in range(0, n_examples, n_rows):
            rows = slice(start, min(start + n_rows, n_examples))
            batch = self.features[rows]
            yield rows, batch if isinstance(batch, np.ndarray) else batch.toarray()


def load_labelled_arrays(
    source: SourceFile, reading: Reading, svmlight_indices: range | None = None
) -> ArrayData:
    """Load one file of a dataset, with every role that its path does not give.

    `svmlight_indices` are the indices of the features in all of the dataset's svmlight files.
    """
    path = source.path
    names_no_domains = path.suffix.casefold() == ".npy" or is_svmlight(path)
    if names_no_domains and not source.has_domain:
        raise MissingDomainError(
            f"{path} has a format that cannot store domains. Save each domain in a file of its own."
        )
    if path.suffix.casefold() == ".npy":
        return _load_npy(source, reading.columns.get("label"))

    required_roles = []
    if not source.has_domain:
        required_roles.append("domain")
    if "label" not in source.path_values and not source.label_file:
        required_roles.append("label")
    # A role that the user assigned must not be lost to a misspelt name.
    required_roles += [role for role in ("group", "id") if role in reading.columns]
    data = _load_named_arrays(path, reading.columns, required_roles, svmlight_indices)
    if source.label_file and "label" not in data.texts_by_role:
        return _with_labels(data, _load_label_file(source.label_file, data.features.shape[0]))
    return data


def load_unlabelled_arrays(path: Path, columns: dict[str, str], width: int | None) -> ArrayData:
    """Load a file of new examples, for a model that takes `width` features."""
    indices = svmlight_indices_for_model(path, width) if width and is_svmlight(path) else None
    return _load_named_arrays(path, columns, required_roles=(), svmlight_indices=indices)


def load_roles(
    path: Path, columns: dict[str, str], required: Collection[str]
) -> dict[str, list[str]]:
    """Return the texts of the roles, such as "label", that a file of new examples has.

    An array may have the name in `columns`. Unless its role is `required`, it may also have the
    role's own name, and the labels may have a usual one such as "y".
    """
    names = dict(columns)
    with open_arrays(path) as stored:
        for role, usual_names in USUAL_ARRAY_NAMES.items():
            if role in required and names[role] not in stored:
                advice = suggest(names[role], stored)
                raise DgflowError(f"{path} has no array '{names[role]}'. {advice}")
            present = [name for name in stored if name.casefold() in usual_names]
            if present and names.get(role, role) not in stored:
                names[role] = present[0]
    return _load_named_arrays(path, names, required_roles=(), svmlight_indices=None).texts_by_role


def _load_named_arrays(
    path: Path,
    columns: dict[str, str],
    required_roles: Sequence[str],
    svmlight_indices: range | None,
) -> ArrayData:
    """Load a file's features as float32, and its other arrays that have a role as text.

    Parameters
    ----------
    path : Path
        A file of arrays.
    columns : dict of str to str
        The array's name for each role that the user has assigned.
    required_roles : sequence of str
        The roles that the file must have besides the features. The inputs of a prediction need
        none.
    svmlight_indices : range or None
        The indices of the features, which are used only for an svmlight file.
    """
    with open_arrays(path) as stored:
        name_by_role = _assign_roles(path, stored, columns, required_roles)
        arrays = {role: stored[name] for role, name in name_by_role.items() if name in stored}

    features = arrays.pop("features")
    if svmlight_indices and is_svmlight(path):
        features.resize(features.shape[0], svmlight_indices.stop)
        features = features[:, svmlight_indices.start :]
    if not _is_numeric_matrix(features) or features.shape[1] == 0:
        name = name_by_role["features"]
        raise DgflowError(
            f"{path}: '{name}' must be a numeric matrix of shape (examples, features)."
        )

    is_matlab = path.suffix.casefold() == ".mat"
    if is_matlab and "label" in arrays:
        n_rows, n_columns = features.shape
        n_labels = arrays["label"].size
        if n_labels == n_columns and n_labels != n_rows:
            features = features.T  # MATLAB code often keeps an example in each column.

    for role, array in arrays.items():
        if _size(array) != features.shape[0] or not _is_vector(array):
            raise DgflowError(
                f"{path}: '{name_by_role[role]}' has shape {array.shape}, but needs one value for "
                f"each of the {features.shape[0]} examples."
            )
    with np.errstate(over="ignore"):
        features = features.astype(np.float32, copy=False)
    has_only_floats = is_matlab or is_svmlight(path)
    texts_by_role = {
        role: _to_texts(array, floats_as_integers=has_only_floats) for role, array in arrays.items()
    }
    label_type = _label_type(arrays["label"]) if "label" in arrays else "text"
    return ArrayData(features, texts_by_role, label_type)


def _assign_roles(
    path: Path, stored: NamedArrays, columns: dict[str, str], required_roles: Sequence[str]
) -> dict[str, str]:
    """Return each role's array name. The file is sure to hold only those that are required."""
    name_by_role = {role: role for role in ("domain", "label", "id", "group")}
    name_by_role["features"] = FEATURES_NAME
    name_by_role.update(columns)

    # The inputs of a prediction may always use the default name, whatever the dataset's was.
    if not required_roles and FEATURES_NAME in stored and name_by_role["features"] not in stored:
        name_by_role["features"] = FEATURES_NAME

    for role in ("features", *required_roles):
        expected_name = name_by_role[role]
        if expected_name in stored:
            continue
        unassigned_names = [name for name in stored if name not in name_by_role.values()]
        candidates = [name for name in unassigned_names if _has_shape_for(role, stored[name])]
        # The only array of the right shape is taken for the features or the labels, unless the
        # user named another. The domain is never guessed.
        if len(candidates) == 1 and role != "domain" and role not in columns:
            name_by_role[role] = candidates[0]
            continue

        if candidates and role not in columns:
            advice = f"Set {_column_settings(role, candidates[:MAX_ARRAYS_SUGGESTED])}."
        else:
            advice = suggest(expected_name, stored)
        error_type = MissingDomainError if role == "domain" else DgflowError
        raise error_type(f"{path} has no array '{expected_name}'. {advice}")
    return name_by_role


def _load_npy(source: SourceFile, label_column: str | None) -> ArrayData:
    """Load an `.npy` file, whose labels are in its path, in another file or in an end column."""
    path = source.path
    label_is_in_path = "label" in source.path_values
    with open_arrays(path) as stored:
        matrix = stored[FEATURES_NAME]
    if label_is_in_path:
        matrix = np.atleast_2d(matrix)  # Such a file may hold a single example.
    if not _is_numeric_matrix(matrix) or matrix.size == 0:
        raise DgflowError(
            f"{path} must hold a numeric matrix of shape (examples, features). Its shape is "
            f"{matrix.shape}."
        )
    if label_is_in_path:
        return ArrayData(matrix, {})

    if source.label_file:
        return _with_labels(ArrayData(matrix, {}), _load_label_file(source.label_file, len(matrix)))
    label_index = _find_label_column(path, matrix, label_column)
    features = np.delete(matrix, label_index, axis=1)
    return _with_labels(ArrayData(features, {}), matrix[:, label_index])


def _load_label_file(path: Path, n_examples: int) -> NDArray[Any]:
    """Return the labels in an `.npy` file, which must have one for each example."""
    with open_arrays(path) as stored:
        labels = stored[FEATURES_NAME]
    if labels.size != n_examples or not _is_vector(labels):
        raise DgflowError(
            f"{path} has shape {labels.shape}, but needs one label for each of the {n_examples} "
            "examples."
        )
    return labels


def _with_labels(data: ArrayData, labels: NDArray[Any]) -> ArrayData:
    """Return the examples with these labels."""
    texts = _to_texts(labels, floats_as_integers=True)
    return ArrayData(data.features, data.texts_by_role | {"label": texts}, _label_type(labels))


def _find_label_column(path: Path, matrix: NDArray[Any], label_column: str | None) -> int:
    """Return the index of a matrix's labels, which are in its last or its first column.

    Unless the user names one, it is whichever of the two alone holds only whole numbers.
    """
    n_columns = matrix.shape[1]
    index_by_name = {f"column {n_columns}": n_columns - 1, "column 1": 0}
    candidates = [
        name for name, index in index_by_name.items() if not (matrix[:, index] % 1 > 0).any()
    ]
    if not label_column and len(candidates) == 1:
        label_column = candidates[0]
    if label_column in index_by_name and n_columns > 1:
        return index_by_name[label_column]

    settings = _column_settings("label", candidates or list(index_by_name))
    raise DgflowError(
        f"{path} does not show which column holds the labels. Save them in "
        f"{path.stem}_labels.npy, or set {settings}."
    )


def _column_settings(role: str, names: list[str]) -> str:
    """Return the alternative `columns` settings that give a role to each of these names."""
    return " or ".join(f"`columns: {{{role}: {quoted(name)}}}`" for name in names)


def _has_shape_for(role: str, array: NDArray[Any]) -> bool:
    """Return whether an array could have a role. Features are a matrix, and the rest vectors."""
    if _size(array) <= 1:
        return False
    if role == "features":
        return not _is_vector(array)
    return _is_vector(array)


def _is_numeric_matrix(array: NDArray[Any]) -> bool:
    return array.ndim == 2 and array.dtype.kind in NUMERIC_KINDS


def _is_vector(array: NDArray[Any]) -> bool:
    """Return whether an array extends along one axis only, as (n,), (n, 1) and (1, n) do."""
    return _size(array) == max(array.shape, default=1)


def _size(array: NDArray[Any]) -> int:
    """Return the number of entries in an array, including the zeros that a sparse one omits."""
    return math.prod(array.shape)


def _label_type(labels: NDArray[Any]) -> LabelType:
    """Return the type in which an array stores its labels."""
    return LABEL_TYPE_BY_KIND.get(labels.dtype.kind, "text")


def _to_texts(array: NDArray[Any], floats_as_integers: bool) -> list[str]:
    """Return a vector's entries as text, with "" for a missing one.

    With `floats_as_integers`, 1.0 becomes "1". That suits files which store all numbers as floats,
    as MATLAB's do.
    """
    return [_to_text(value, floats_as_integers) for value in array.ravel().tolist()]


def _to_text(value: Any, floats_as_integers: bool) -> str:
    """Return one entry of a vector as text."""
    if isinstance(value, np.ndarray):  # Each entry of a MATLAB cell array is itself an array.
        value = value.item() if value.size == 1 else ""
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if floats_as_integers and isinstance(value, float) and value.is_integer():
        return str(int(value))
    is_nan = value != value
    return "" if is_nan else str(value)
