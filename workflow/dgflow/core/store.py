"""Read and write JSON and array files, each with a header that gives its format and provenance."""

import json
import tokenize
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
    RuntimeError,
    SyntaxError,
    tokenize.TokenError,
    zipfile.BadZipFile,
    zlib.error,
)


def require_known_version(path: Path, header: Json) -> None:
    """Raise a `DgflowError` if the file was written in a format that this release cannot read."""
    version = header["format_version"]
    if version not in range(1, FORMAT_VERSION + 1):
        raise DgflowError(
            f"{path} has format version {version}, but this version of dgflow reads only up to "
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
    """Write a result that consists of its header alone, with a checksum that `read_json` tests."""
    # A round trip turns keys into the text that they are read back as.
    stored = json.loads(json.dumps(header))
    stored["checksum"] = digest(stored)
    write_text(path, json.dumps(stored, indent=1, sort_keys=True) + "\n")


def read_json(path: Path) -> Json:
    """Return the header in a JSON file, exactly as `write_json` was given it."""
    with reading(path):
        header = json.loads(path.read_text(encoding="utf-8"))
        require_known_version(path, header)
        checksum = header.pop("checksum", None)
        if checksum not in (None, digest(header)):
            raise ValueError("its checksum does not match")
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
    with reading(path), zipfile.ZipFile(path) as archive:
        header = json.loads(_read_array(archive, "header").tobytes())
        require_known_version(path, header)
        if names is None:
            names = _list_arrays(archive)
        return header, {name: _read_array(archive, name) for name in names}


def array_names(path: Path) -> list[str]:
    """Return the names of the arrays in an .npz file, without loading any."""
    with reading(path), zipfile.ZipFile(path) as archive:
        return _list_arrays(archive)


def _read_array(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    with archive.open(f"{name}.npy") as member:
        array = np.lib.format.read_array(member, allow_pickle=False)
        # zipfile tests a member's checksum only at its end, which a damaged shape may not reach.
        if member.read(1):
            raise ValueError(f"the array '{name}' is longer than its shape")
    return array


def _list_arrays(archive: zipfile.ZipFile) -> list[str]:
    """Return the arrays' names, after checking the archive's table of contents for damage."""
    names = []
    for entry in archive.infolist():
        # Opening a member compares its name with a second copy.
        archive.open(entry).close()
        # dgflow writes no comments. A damaged length makes one out of the entries that follow.
        if entry.comment:
            raise ValueError("its list of arrays is incomplete")
        names.append(entry.filename.removesuffix(".npy"))
    return [name for name in names if name != "header"]
