"""Reads ready features from an `.npz` of X, domain, label and perhaps id and group."""

import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dgflow.core.errors import DgflowError, suggest
from dgflow.data.example import Example, Reading


def load_npz(
    path: Path, reading: Reading, required: tuple[str, ...] = ()
) -> tuple[NDArray[np.float32], dict[str, list[str]]]:
    """The features, and the text of each other array that has a role.

    New examples, of which nothing else is `required`, may always have their features in X.
    """
    names = {role: role for role in ("domain", "label", "id", "group")}
    names |= {"features": "X", **reading.columns}
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as stored:
            if not required and "X" in stored and names["features"] not in stored:
                names["features"] = "X"
            for role in ("features", *required):
                if names[role] not in stored:
                    advice = suggest(names[role], stored)
                    raise DgflowError(f"{path} has no array '{names[role]}'. {advice}")
            arrays = {role: stored[name] for role, name in names.items() if name in stored}
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        pickled = "pickle" in str(error)
        cause = "it holds Python objects; save names with `.astype(str)`" if pickled else error
        raise DgflowError(f"{path} cannot be read: {cause}") from error
    features = arrays.pop("features")
    if features.ndim != 2 or features.dtype.kind not in "fiub" or not features.shape[1]:
        raise DgflowError(f"{path}: '{names['features']}' must be numbers, examples × features.")
    for role, array in arrays.items():
        if array.shape not in ((len(features),), (len(features), 1)):
            raise DgflowError(
                f"{path}: '{names[role]}' has shape {array.shape}, for {len(features)} examples."
            )
    with np.errstate(over="ignore"):
        features = features.astype(np.float32, copy=False)
    return features, {role: list(map(_text, a.ravel().tolist())) for role, a in arrays.items()}


def read_npz(path: Path, reading: Reading) -> Iterator[Example]:
    features, text = load_npz(path, reading, ("domain", "label"))
    for row, column in np.argwhere(~np.isfinite(features))[:1000]:
        reading.problems.add(f"{path.name}, row {row}, column {column}: not a finite number")
    seen: Counter[str] = Counter()
    for row, vector in enumerate(features):
        domain, label = reading.domain(text["domain"][row]), reading.name(text["label"][row])
        seen[domain] += 1
        if not domain or not label:
            reading.problems.add(f"{path.name}, row {row} has no {'label' if domain else 'domain'}")
        elif reading.wants(domain):
            name = text["id"][row] if "id" in text else f"{domain}/{seen[domain]}"
            yield Example(
                domain, label, name, vector, text["group"][row] if "group" in text else ""
            )


def _text(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return "" if value != value else str(value)
