"""Open a user's text file, which may be compressed, and detect its encoding."""

import bz2
import codecs
import gzip
import io
import lzma
import math
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from charset_normalizer import from_bytes

from dgflow.core.errors import DgflowError

# These are the errors that reading a missing or damaged file raises, compressed or not.
READ_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
LINES_SAMPLED = 200
REMEDY = "Save it as CSV in UTF-8, or name its encoding, as in `encoding: gbk`."

# UTF-16 starts with a byte-order mark, or has a zero byte beside each ASCII character.
_LOOKS_LIKE_UTF16 = re.compile(rb"\A(\xff\xfe|\xfe\xff)|(\0[^\0]){3}")
# Windows-1252 seldom has a two-byte UTF-8 character, or three non-ASCII bytes in a row.
_LOOKS_MULTIBYTE = re.compile(rb"[\xc2-\xdf][\x80-\xbf]|[\x80-\xff]{3}")


def _open_zipped(path: Path) -> Any:
    """Open the member that a zip file is named after: `a.csv` in `a.csv.zip`."""
    return zipfile.Path(path, path.stem).open("rb")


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
def open_text(path: Path, encoding: str) -> Iterator[io.TextIOWrapper]:
    """Open a file as text, decompressing it if needed and leaving its line endings as they are.

    Any failure to read or decode it becomes a `DgflowError`.
    """
    is_utf_8 = codecs.lookup(encoding).name == "utf-8"
    codec = "utf-8-sig" if is_utf_8 else encoding  # This skips a byte-order mark, if there is one.
    try:
        with open_binary(path) as file:
            yield io.TextIOWrapper(file, codec, newline="")
    except UnicodeError as error:
        raise DgflowError(f"{path} is not {encoding} throughout ({error}). {REMEDY}") from error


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
        The name of a Python codec, such as "utf_8" or "cp1252".
    """
    with open_binary(path) as file:
        # A line of plain ASCII says nothing about the encoding.
        informative_lines = (line for line in file if not line.isascii() or b"\0" in line)
        sample = b"".join(islice(informative_lines, LINES_SAMPLED))

    candidates = _plausible_encodings(sample)
    if "utf_16" in candidates and len(sample) % 2 == 1:
        # The sample was cut between the two bytes of a UTF-16 line break.
        sample += b"\0"
    match = from_bytes(sample, cp_isolation=candidates, threshold=math.inf).best()
    if match is None:
        raise DgflowError(f"{path} is not UTF-8, UTF-16 or Windows-1252 throughout. {remedy}")
    return match.encoding


def _plausible_encodings(sample: bytes) -> list[str]:
    """Return the encodings that charset_normalizer may choose from.

    Given a free choice, it mistakes some valid UTF-8 for another encoding, and mistakes GBK for
    Windows-1252.
    """
    if _LOOKS_LIKE_UTF16.search(sample):
        return ["utf_16", "utf_16_le", "utf_16_be"]
    if _LOOKS_MULTIBYTE.search(sample):
        return ["utf_8"]
    return ["utf_8", "cp1252"]


@contextmanager
def open_binary(path: Path) -> Iterator[Any]:
    """Open a file as bytes, decompressing it if its suffix calls for that."""
    decompress = DECOMPRESSORS.get(path.suffix.casefold())
    try:
        with decompress(path) if decompress else path.open("rb") as file:
            yield file
    except READ_ERRORS as error:
        raise DgflowError(f"{path} cannot be read: {error}") from error
