"""Reads ready features from `.npz`, `.mat` and `.npy` files, each of them whole."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dgflow.core.errors import DgflowError, suggest
from dgflow.core.names import quoted
from dgflow.data.example import Example, Reading
from dgflow.data.readers.numbers import checked
from dgflow.data.readers.source_file import NoDomain, SourceFile

ARRAY_SUFFIXES = (".npz", ".mat", ".npy")

Arrays = Mapping[str, NDArray[Any]]
Texts = dict[str, list[str]]


def load_arrays(
    path: Path, columns: dict[str, str], required: tuple[str, ...] = ()
) -> tuple[NDArray[np.float32], Texts]:
    """The features, and the text of each other array that has a role.

    New examples, of which nothing else is `required`, may always have their features in X.
    """
    names = {role: role for role in ("domain", "label", "id", "group")}
    names |= {"features": "X", **columns}
    with _opened(path) as stored:
        if not required and "X" in stored and names["features"] not in stored:
            names["features"] = "X"
        for role in ("features", *required):
            if names[role] not in stored:
                names[role] = _only_fitting(path, stored, role, names, role in columns)
        arrays = {role: stored[name] for role, name in names.items() if name in stored}
    features = arrays.pop("features")
    if features.ndim != 2 or features.dtype.kind not in "fiub" or not features.shape[1]:
        raise DgflowError(f"{path}: '{names['features']}' must be numbers, examples × features.")
    is_mat = path.suffix.casefold() == ".mat"
    if is_mat and "label" in arrays and arrays["label"].size == features.shape[1] != len(features):
        features = features.T  # MATLAB code often has an example in each column.
    for role, array in arrays.items():
        if array.size != len(features) or not _is_vector(array):
            raise DgflowError(
                f"{path}: '{names[role]}' has shape {array.shape}, for {len(features)} examples."
            )
    with np.errstate(over="ignore"):
        features = features.astype(np.float32, copy=False)
    return features, {role: _texts(array, is_mat) for role, array in arrays.items()}


def read_arrays(source: SourceFile, reading: Reading) -> Iterator[Example]:
    path, stated = source.path, source.stated
    if path.suffix.casefold() == ".npy":
        features, text = _load_npy(source, reading.columns.get("label"))
    else:
        required = ("domain",) * (not source.knows_domain) + ("label",) * ("label" not in stated)
        features, text = load_arrays(path, reading.columns, required)
    for row, values in enumerate(features):
        names = {"domain": source.named} | {role: own[row] for role, own in text.items()} | stated
        domain, label = reading.domain(names["domain"]), reading.name(names["label"])
        where, numbered = f"{path.name}, row {row}", source.next_id(domain)
        if not reading.wants(domain, label, where):
            continue
        if (vector := checked(values, reading, where, values)) is not None:
            yield Example(domain, label, names.get("id", numbered), vector, names.get("group", ""))


def _load_npy(source: SourceFile, column: str | None) -> tuple[NDArray[Any], Texts]:
    """Its labels are in its path, in a file beside it, or in its first or last column."""
    path = source.path
    if not source.knows_domain:
        raise NoDomain(f"{path} cannot name its domains, so each needs a file of its own.")
    with _opened(path) as stored:
        matrix = np.atleast_2d(stored["X"]) if "label" in source.stated else stored["X"]
    if matrix.ndim != 2 or matrix.dtype.kind not in "fiub" or not matrix.size:
        raise DgflowError(f"{path} must hold numbers, examples × features, not {matrix.shape}.")
    if "label" in source.stated:
        return matrix, {}
    if source.labels:
        with _opened(source.labels) as stored:
            labels = stored["X"]
        if labels.size != len(matrix) or not _is_vector(labels):
            raise DgflowError(
                f"{source.labels} has shape {labels.shape}, for {len(matrix)} examples."
            )
        return matrix, {"label": _texts(labels, True)}
    ends = {f"column {matrix.shape[1]}": -1, "column 1": 0}
    fitting = [name for name, end in ends.items() if not (matrix[:, end] % 1).any()]
    if (chosen := column or "".join(fitting)) not in ends or len(ends) < 2:
        lines = " or ".join(f"`columns: {{label: {quoted(name)}}}`" for name in fitting or ends)
        raise DgflowError(
            f"{path} does not show where its labels are. Save them in {path.stem}_labels.npy, "
            f"or set {lines}."
        )
    return np.delete(matrix, ends[chosen], 1), {"label": _texts(matrix[:, ends[chosen]], True)}


@contextmanager
def _opened(path: Path) -> Iterator[Arrays]:
    try:
        with path.open("rb") as file:
            if path.suffix.casefold() == ".npz":
                yield np.lib.npyio.NpzFile(file)
            elif path.suffix.casefold() == ".npy":
                yield {"X": np.lib.format.read_array(file)}
            else:
                from scipy.io import loadmat

                stored = {n: a for n, a in loadmat(file).items() if not n.startswith("__")}
                yield {n: a.toarray() if hasattr(a, "toarray") else a for n, a in stored.items()}
    except DgflowError:
        raise
    except Exception as error:  # These parsers raise many kinds.
        causes = {
            "pickle": "it holds Python objects; save names with `.astype(str)`",
            "v7.3": "it is in MATLAB's format 7.3; save it with `-v7`",
        }
        cause = next((said for word, said in causes.items() if word in str(error)), error)
        raise DgflowError(f"{path} cannot be read: {cause}") from error


def _only_fitting(
    path: Path, stored: Arrays, role: str, names: dict[str, str], is_named: bool
) -> str:
    """The one array that could be the features, or the labels."""
    others = [name for name in stored if name not in names.values()]
    fitting = [
        n for n in others if stored[n].size > 1 and _is_vector(stored[n]) != (role == "features")
    ]
    if len(fitting) == 1 and role != "domain" and not is_named:
        return fitting[0]
    lines = " or ".join(f"`columns: {{{role}: {quoted(name)}}}`" for name in fitting[:4])
    advice = f"Set {lines}." if lines and not is_named else suggest(names[role], stored)
    raise (NoDomain if role == "domain" else DgflowError)(
        f"{path} has no array '{names[role]}'. {advice}"
    )


def _is_vector(array: NDArray[Any]) -> bool:
    return array.size == max(array.shape, default=1)


def _texts(array: NDArray[Any], has_no_integers: bool) -> list[str]:
    """With `has_no_integers`, as in MATLAB, 1.0 is the class 1."""

    def text(value: Any) -> str:
        if isinstance(value, np.ndarray):  # A cell of MATLAB's.
            value = value.item() if value.size == 1 else ""
        if isinstance(value, bytes):
            return value.decode(errors="backslashreplace")
        if has_no_integers and isinstance(value, float) and value.is_integer():
            return str(int(value))
        return "" if value != value else str(value)

    return list(map(text, array.ravel().tolist()))
