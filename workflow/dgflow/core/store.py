"""Stored JSON and array files. Each has a header with its kind, format version and provenance."""

import json
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dgflow.core.errors import DgflowError
from dgflow.core.files import atomic, write_text

FORMAT_VERSION = 2

Json = dict[str, Any]
Arrays = Mapping[str, NDArray[Any]]


def checked(path: Path, header: Json) -> Json:
    version = header["format_version"]
    if version not in range(1, FORMAT_VERSION + 1):
        raise DgflowError(
            f"{path} has format version {version}, and this dgflow reads up to version "
            f"{FORMAT_VERSION}. Upgrade dgflow, or delete the file to have it made again."
        )
    return header


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns whatever a damaged file raises into advice."""
    try:
        yield
    except FileNotFoundError:
        raise DgflowError(f"{path} does not exist.") from None
    except PermissionError:
        raise
    except (
        OSError, ValueError, KeyError, TypeError, EOFError, NotImplementedError,
        zipfile.BadZipFile, zlib.error,
    ) as error:  # fmt: skip
        raise DgflowError(
            f"{path} is damaged, or is not a dgflow file ({error}). "
            "If dgflow made it, delete it and run again."
        ) from error


def write_json(path: Path, header: Json) -> None:
    write_text(path, json.dumps(header, indent=1, sort_keys=True) + "\n")


def read_json(path: Path) -> Json:
    with reading(path):
        return checked(path, json.loads(path.read_text(encoding="utf-8")))


def write_arrays(path: Path, header: Json, arrays: Arrays) -> None:
    members: dict[str, Any] = {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)}
    with atomic(path) as draft, draft.open("wb") as file:
        np.savez(file, allow_pickle=False, **members, **arrays)


def read_arrays(path: Path, names: Iterable[str] | None = None) -> tuple[Json, Arrays]:
    """The header and the named arrays, by default all."""
    with reading(path), path.open("rb") as file, np.lib.npyio.NpzFile(file) as stored:
        header = checked(path, json.loads(stored["header"].tobytes()))
        wanted = [name for name in stored if name != "header"] if names is None else names
        return header, {name: stored[name] for name in wanted}
