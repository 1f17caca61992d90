"""Reads zip and tar archives in place. No member is ever written to disk under its own name."""

import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from dgflow.core.errors import DgflowError
from dgflow.core.limits import BYTES_PER_ARCHIVE_MEMBER, UNPACKED_BYTES
from dgflow.data.example import Example, Reading
from dgflow.data.readers.data_files import is_data_file
from dgflow.data.readers.tree import Census, Parts, placed
from dgflow.data.readers.words import is_hidden

ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
ZIP_NAME_IS_UTF8 = 0x800

Load = Callable[[], bytes]
_FAULTS = (
    zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, OSError,
    RuntimeError,
)  # fmt: skip


def members(archive: Path) -> Iterator[tuple[Parts, Load]]:
    """Each visible file's path, and a function that loads it until the next one is asked for."""
    entries = _zip_entries if archive.suffix.casefold() == ".zip" else _tar_entries
    unpacked = 0
    try:
        for name, size, load in entries(archive):
            parts = tuple(part for part in re.split(r"[/\\]", name) if part not in ("", "."))
            if ".." in parts or re.match(r"[/\\]|[A-Za-z]:[/\\]", name):
                raise DgflowError(f"{archive}: the member '{name}' points outside its folder.")
            unpacked += size
            if size > BYTES_PER_ARCHIVE_MEMBER or unpacked > UNPACKED_BYTES:
                raise DgflowError(
                    f"{archive}: '{name}' passes the limit of {BYTES_PER_ARCHIVE_MEMBER >> 30} GiB "
                    f"a member or {UNPACKED_BYTES >> 40} TiB in all, unpacked."
                )
            if parts and not any(map(is_hidden, parts)):
                yield parts, partial(_load, archive, load)
    except _FAULTS as error:
        raise _unreadable(archive, error) from error


def read_archive(archive: Path, reading: Reading) -> Iterator[Example]:
    census = Census.of(parts for parts, _ in members(archive))
    if not census.folders and any(is_data_file(parts[-1]) for parts, _ in members(archive)):
        raise DgflowError(f"{archive} holds no images. To read its tables or arrays, unpack it.")
    for place, load in placed(members(archive), census, reading):
        yield Example(place.domain, place.label, place.id, load(), place.group)


def _zip_entries(archive: Path) -> Iterator[tuple[str, int, Load]]:
    with zipfile.ZipFile(archive) as opened:
        for member in opened.infolist():
            name = member.filename
            if not member.flag_bits & ZIP_NAME_IS_UTF8:
                # macOS and Info-ZIP write UTF-8 names without saying so.
                with suppress(UnicodeError):
                    name = name.encode("cp437").decode()
            if not name.endswith(("/", "\\")):
                yield name, member.file_size, partial(opened.read, member)


def _tar_entries(archive: Path) -> Iterator[tuple[str, int, Load]]:
    with tarfile.open(archive) as opened:
        while member := opened.next():
            # tarfile would otherwise remember every member.
            opened.members.clear()  # type: ignore[attr-defined]
            if member.isfile():
                file = opened.extractfile(member)
                assert file is not None
                yield member.name, member.size, file.read
            elif not member.isdir():
                raise DgflowError(
                    f"{archive}: '{member.name}' is a link or a device, which may point outside "
                    "its folder. Pack it with `tar --dereference --hard-dereference`."
                )
        # tarfile takes a cut or garbled header for the end, which is marked by blocks of zeros.
        stream = opened.fileobj
        if stream.tell() < opened.offset + tarfile.BLOCKSIZE or any(stream.read(2**20)):
            raise tarfile.ReadError("it ends before its end marker")


def _load(archive: Path, load: Load) -> bytes:
    try:
        return load()
    except _FAULTS as error:
        raise _unreadable(archive, error) from error


def _unreadable(archive: Path, error: Exception) -> DgflowError:
    return DgflowError(f"{archive} is damaged or is not an archive: {str(error).splitlines()[0]}")
