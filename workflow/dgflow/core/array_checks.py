"""Checks of the arrays in a model's file, which may come from someone else.

Each raises a `ValueError` that says what is wrong, and the caller adds the name of the file.
"""

import io
import zipfile
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dgflow.core.names import join_names
from dgflow.core.store import Arrays

# dgflow compresses no model, but another program may have, and weights hardly shrink.
MAX_COMPRESSION_RATIO = 10
BYTES_ALWAYS_UNPACKED = 2**28


def require_only(arrays: Arrays, allowed_names: Collection[str]) -> None:
    """Raise an error if there is an array with any other name."""
    unknown_names = sorted(set(arrays) - set(allowed_names))
    if unknown_names:
        raise ValueError(f"it has unexpected arrays: {join_names(unknown_names)}")


def require_array(
    arrays: Arrays, name: str, dtype: type, shape: tuple[int | None, ...]
) -> NDArray[Any]:
    """Return the named array, or raise an error unless it has this type and shape.

    Parameters
    ----------
    arrays : mapping
    name : str
    dtype : type
        A NumPy type, or a family of them such as `np.floating`.
    shape : tuple
        The length of each axis, where None allows any length above 0.
    """
    array = arrays.get(name)
    if not isinstance(array, np.ndarray):
        raise ValueError(f"it lacks the array '{name}'")
    if not np.issubdtype(array.dtype, dtype):
        raise ValueError(
            f"its array '{name}' has the type {array.dtype}, but should be {dtype.__name__}"
        )

    has_shape = array.ndim == len(shape) and all(
        wanted in (None, length) for wanted, length in zip(shape, array.shape, strict=True)
    )
    if not has_shape or array.size == 0:
        lengths = ", ".join("any" if length is None else str(length) for length in shape)
        raise ValueError(
            f"its array '{name}' has the shape {array.shape}, but should have ({lengths})"
        )
    return array


def require_finite(arrays: Arrays, name: str, shape: tuple[int | None, ...]) -> NDArray[Any]:
    """Return the named array, or raise an error unless it holds finite floats in this shape."""
    array = require_array(arrays, name, np.floating, shape)
    if not np.isfinite(array).all():
        raise ValueError(f"its array '{name}' holds numbers that are not finite")
    return array


def require_modest_unpacked_size(file: Path | io.BytesIO) -> None:
    """Raise an error if a zip file, such as an .npz, would unpack to far more than its own size."""
    size = file.stat().st_size if isinstance(file, Path) else file.getbuffer().nbytes
    with zipfile.ZipFile(file) as archive:
        unpacked_size = sum(member.file_size for member in archive.infolist())
    if unpacked_size > max(BYTES_ALWAYS_UNPACKED, MAX_COMPRESSION_RATIO * size):
        raise ValueError(
            f"its {size:,} bytes would unpack to {unpacked_size:,}, which is implausibly large"
        )
