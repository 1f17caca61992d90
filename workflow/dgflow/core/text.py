"""Users' text files, compressed or not, in the encodings that can be told apart."""

import bz2
import gzip
import io
import lzma
import math
import re
import zipfile
import zlib
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any

from charset_normalizer import from_bytes

from dgflow.core.errors import DgflowError

OPENERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": lambda path: zipfile.Path(path, path.stem).open("rb"),
}
DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
# Left to choose freely, charset_normalizer takes some right UTF-8 for the others, and GBK for
# Windows-1252. So it is offered only those that the first of these patterns to be found allows.
CANDIDATES = {
    rb"\A(\xff\xfe|\xfe\xff)|(\0[^\0]){3}": ["utf_16", "utf_16_le", "utf_16_be"],
    rb"[\xc2-\xdf][\x80-\xbf]|[\x80-\xff]{3}": ["utf_8"],
    rb"": ["utf_8", "cp1252"],
}
LINES_SAMPLED = 200


def open_text(path: Path, encoding: str) -> io.TextIOWrapper:
    return io.TextIOWrapper(
        _opened(path), "utf-8-sig" if encoding == "utf_8" else encoding, newline=""
    )


def encoding_of(path: Path, remedy: str = "Save it as UTF-8.") -> str:
    with _opened(path) as file:
        telling = (line for line in file if not line.isascii() or 0 in line)
        sample = b"".join(islice(telling, LINES_SAMPLED))
    allowed = next(names for sign, names in CANDIDATES.items() if re.search(sign, sample))
    # A line of UTF-16 can end halfway through its line break.
    sample += b"\0" * (len(sample) % 2 and "utf_16" in allowed)
    if match := from_bytes(sample, cp_isolation=allowed, threshold=math.inf).best():
        return match.encoding
    raise DgflowError(f"{path} is not UTF-8, UTF-16 or Windows-1252 throughout. {remedy}")


def _opened(path: Path) -> Any:
    return OPENERS.get(path.suffix.casefold(), lambda plain: plain.open("rb"))(path)
