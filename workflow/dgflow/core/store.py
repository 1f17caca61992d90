"""Read and write JSON and array files, each with a header that gives its format and provenance."""

import json
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dgflow.core.digest import digest
from dgflow.core.errors import DgflowError
from dgflow.core.files import atomic, write_text

FORMAT_VERSION = 3

Json = dict[str, Any]
Arrays = Mapping[str, NDArray[Any]]

# `substance_digest` leaves these fields out, as they can differ between two makings of one result.
_INCIDENTAL_FIELDS = {"inputs", "seconds", "threads", "versions", "substance"}
_ERRORS_OF_DAMAGED_FILES = (
    OSError,
    ValueError,
    KeyError,
    TypeError,
    EOFError,
    NotImplementedError,
    zipfile.BadZipFile,
    zlib.error,
)


def require_known_version(path: Path, header: Json) -> None:
    """Raise a `DgflowError` if the file was written in a format that this release cannot read."""
    version = header["format_version"]
    if version not in range(1, FORMAT_VERSION + 1):
        raise DgflowError(
            f"{path} has format version {version}, and this dgflow reads up to version "
            f"{FORMAT_VERSION}. Upgrade dgflow, or delete the file to have it made again."
        )


def substance_digest(header: Json) -> str:
    """Return a digest of a header that stays the same when the same result is made again."""
    return digest({name: header[name] for name in header.keys() - _INCIDENTAL_FIELDS})


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn the errors that a missing or damaged file causes into a `DgflowError` with advice."""
    try:
        yield
    except FileNotFoundError:
        raise DgflowError(f"{path} does not exist.") from None
    except PermissionError:
        raise
    except _ERRORS_OF_DAMAGED_FILES as error:
        raise DgflowError(
            f"{path} is damaged, or is not a dgflow file ({error}). "
            "If dgflow made it, delete it and run again."
        ) from error


def write_json(path: Path, header: Json) -> None:
    """Write a result that consists of its header alone."""
    write_text(path, json.dumps(header, indent=1, sort_keys=True) + "\n")


def read_json(path: Path) -> Json:
    """Return the header in a JSON file, exactly as it is stored."""
    with reading(path):
        header = json.loads(path.read_text(encoding="utf-8"))
        require_known_version(path, header)
        return header


def write_arrays(path: Path, header: Json, arrays: Arrays) -> None:
    """Write an .npz file, with the header as an array of UTF-8 bytes so that nothing is pickled."""
    members: dict[str, Any] = {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)}
    with atomic(path) as draft, draft.open("wb") as file:
        np.savez(file, allow_pickle=False, **members, **arrays)


def read_arrays(path: Path, names: Iterable[str] | None = None) -> tuple[Json, Arrays]:
    """Read an .npz file that `write_arrays` wrote.

    Parameters
    ----------
    path
        The file.
    names
        The arrays to load. By default, all of them are loaded.

    Returns
    -------
    header
        The header exactly as it is stored. `read_header` also converts older formats.
    arrays
        The arrays by name.
    """
    with reading(path), path.open("rb") as file, np.lib.npyio.NpzFile(file) as stored:
        header = json.loads(stored["header"].tobytes())
        require_known_version(path, header)
        if names is None:
            names = [name for name in stored if name != "header"]
        return header, {name: stored[name] for name in names}


def array_names(path: Path) -> list[str]:
    """Return the names of the arrays in an .npz file, without loading any."""
    with reading(path), path.open("rb") as file, np.lib.npyio.NpzFile(file) as stored:
        return [name for name in stored if name != "header"]
