"""Open a user's text file, which may be compressed, and detect its encoding."""

import bz2
import codecs
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import chardet

from dgflow.core.errors import DgflowError

# These are the errors that reading a missing or damaged file raises, compressed or not.
READ_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
# Given a free choice, chardet takes a quarter of small tables in Windows-1252 for something else.
DETECTED_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
SAMPLE_BYTES = 2**16
REMEDY = "Save it as CSV in UTF-8, or give its encoding, such as `encoding: gbk`."
PLAIN_TEXT_REMEDY = "Save it in UTF-8, or give its encoding, such as `encoding: gbk`."


def _open_zipped(path: Path) -> Any:
    """Open the member that a zip file is named after: `a.csv` in `a.csv.zip`."""
    member = zipfile.Path(path, path.stem)
    if not member.exists():
        raise DgflowError(f"{path} holds no file called {path.stem}. Unpack it first.")
    return member.open("rb")


DECOMPRESSORS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _open_zipped,
}


def format_suffix(path: Path) -> str:
    """Return the suffix that names a file's format, which is ".csv" for "a.CSV.gz"."""
    if path.suffix.casefold() in DECOMPRESSORS:
        path = path.with_suffix("")
    return path.suffix.casefold()


@contextmanager
def open_binary(path: Path) -> Iterator[Any]:
    """Open a file as bytes, decompressing it if its suffix calls for that."""
    decompress = DECOMPRESSORS.get(path.suffix.casefold())
    try:
        with decompress(path) if decompress else path.open("rb") as file:
            yield file
    except READ_ERRORS as error:
        raise DgflowError(f"{path} cannot be read: {error}") from error


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[io.TextIOWrapper]:
    """Open a file as text, decompressing it if needed and leaving its line endings as they are.

    Any failure to read or decode it becomes a `DgflowError`.
    """
    try:
        with open_binary(path) as file:
            yield io.TextIOWrapper(file, _codec_of(encoding), newline="")
    except UnicodeError as error:
        raise DgflowError(f"{path} cannot be decoded as {encoding} ({error}). {REMEDY}") from error


def decode_text(content: bytes, name: str, encoding: str | None) -> str:
    """Return the text in a whole file's bytes, whose encoding is detected unless it is given."""
    encoding = encoding or _detect_encoding(io.BytesIO(content), name, PLAIN_TEXT_REMEDY)
    try:
        return content.decode(_codec_of(encoding))
    except UnicodeError as error:
        message = f"{name} cannot be decoded as {encoding} ({error}). {PLAIN_TEXT_REMEDY}"
        raise DgflowError(message) from error


def _codec_of(encoding: str) -> str:
    """Return the codec to read with, which for UTF-8 skips a byte-order mark if there is one."""
    return "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding


def encoding_of(path: Path, remedy: str = REMEDY) -> str:
    """Detect whether a text file is in UTF-8, UTF-16 or Windows-1252.

    Parameters
    ----------
    path : Path
        The file, which may be compressed.
    remedy : str
        The advice that ends the error message if the file is in none of these encodings.

    Returns
    -------
    str
        The name of a Python codec, such as "utf-8" or "cp1252".
    """
    with open_binary(path) as file:
        return _detect_encoding(file, path, remedy)


def _detect_encoding(file: IO[bytes], name: object, remedy: str) -> str:
    """Return the encoding of an open file, as `encoding_of` describes."""
    # Plain ASCII says nothing about the encoding, so the sample is the first part with more.
    while sample := file.read(SAMPLE_BYTES) + file.readline(SAMPLE_BYTES):
        if not sample.isascii() or b"\0" in sample:
            break
    detected = chardet.detect(sample, include_encodings=DETECTED_ENCODINGS, compat_names=False)
    encoding = detected["encoding"] or "utf-8"
    if encoding == "cp1252" and not _could_be_western(sample):
        raise DgflowError(f"{name} cannot be decoded as UTF-8, UTF-16 or Windows-1252. {remedy}")
    return encoding


def _could_be_western(sample: bytes) -> bool:
    """Return whether text has no UTF-8 in it, and never three accented letters in a row.

    Almost any bytes decode as Windows-1252, so Russian or Chinese would be garbled silently.
    """
    has_utf_8 = not sample.decode("utf-8", "ignore").isascii()
    has_three_in_a_row = "\N{REPLACEMENT CHARACTER}" * 3 in sample.decode("ascii", "replace")
    return not has_utf_8 and not has_three_in_a_row
