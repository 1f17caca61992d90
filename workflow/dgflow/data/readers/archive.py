"""Read zip and tar archives in place. No member is ever written to disk under its own name."""

import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from dgflow.core.errors import DgflowError
from dgflow.core.limits import BYTES_PER_ARCHIVE_MEMBER, UNPACKED_BYTES
from dgflow.data.example import Example, Reading
from dgflow.data.readers.labelled_paths import FileInventory, label_files
from dgflow.data.readers.tables.data_files import is_data_file
from dgflow.data.readers.text_files import LoadBytes, holds_texts, read_text_files
from dgflow.data.readers.walking import PathParts, is_hidden
from dgflow.data.rows import Rows

ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
ZIP_UTF8_NAME_FLAG = 0x800
# An archive with fewer images than this may be one of texts, with a logo or a few figures.
MIN_IMAGES = 8
MIB = 2**20
GIB = 2**30
TIB = 2**40

_ABSOLUTE_PATH = re.compile(r"[/\\]|[A-Za-z]:[/\\]")
_ARCHIVE_ERRORS = (
    zipfile.BadZipFile,
    tarfile.TarError,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    OSError,
    RuntimeError,
)


class _Member(NamedTuple):
    """A file in an archive, with its unpacked size in bytes and a function that loads it."""

    name: str
    size: int
    load: LoadBytes


def read_archive(archive: Path, reading: Reading) -> Iterator[Example | Rows]:
    """Yield the images or texts in an archive, with domains and labels taken from their paths."""

    def wanted_files() -> Iterator[tuple[PathParts, LoadBytes]]:
        for parts, load in walk_archive(archive):
            if not reading.ignores_file(parts):
                yield parts, load

    inventory = FileInventory.from_files(parts for parts, _ in wanted_files())
    has_few_images = inventory.files_per_folder.total() < MIN_IMAGES
    if has_few_images and holds_texts(wanted_files, reading):
        yield from read_text_files(wanted_files, reading)
        return

    has_images = bool(inventory.files_per_folder)
    if not has_images and any(is_data_file(parts[-1]) for parts, _ in walk_archive(archive)):
        raise DgflowError(f"{archive} holds no images. To read its tables or arrays, unpack it.")
    for image, load in label_files(wanted_files(), inventory, reading):
        yield image.to_example(load())


def walk_archive(archive: Path) -> Iterator[tuple[PathParts, LoadBytes]]:
    """Yield the path of each visible file in an archive, and a function that loads the file.

    That function must be called before the next file is asked for. The archive is refused if a
    path points outside it, or if it would unpack to more than the size limits.
    """
    list_members = _list_zip if archive.suffix.casefold() == ".zip" else _list_tar
    total_size = 0
    try:
        for member in list_members(archive):
            parts = _split_member_name(archive, member.name)
            total_size += member.size
            if member.size > BYTES_PER_ARCHIVE_MEMBER or total_size > UNPACKED_BYTES:
                raise DgflowError(
                    f"{archive} is too large to read at '{member.name}'. The limit is "
                    f"{BYTES_PER_ARCHIVE_MEMBER // GIB} GiB for each file and "
                    f"{UNPACKED_BYTES // TIB} TiB in total, once unpacked."
                )
            if parts and not any(is_hidden(part) for part in parts):
                yield parts, partial(_load_member, archive, member)
    except _ARCHIVE_ERRORS as error:
        raise _damaged_archive_error(archive, error) from error


def _split_member_name(archive: Path, name: str) -> PathParts:
    """Split a member's path at slashes of either kind, and refuse one that leaves the archive."""
    parts = tuple(part for part in re.split(r"[/\\]", name) if part not in ("", "."))
    if ".." in parts or _ABSOLUTE_PATH.match(name):
        raise DgflowError(
            f"{archive}: the path '{name}' points outside the archive. Pack it again with "
            "relative paths."
        )
    return parts


def _list_zip(archive: Path) -> Iterator[_Member]:
    """Yield the files in a zip archive."""
    with zipfile.ZipFile(archive) as zip_file:
        for info in zip_file.infolist():
            name = info.filename
            if not info.flag_bits & ZIP_UTF8_NAME_FLAG:
                # macOS and Info-ZIP write UTF-8 names without setting the flag.
                with suppress(UnicodeError):
                    name = name.encode("cp437").decode()
            is_folder = name.endswith(("/", "\\"))
            if not is_folder:
                yield _Member(name, info.file_size, partial(zip_file.read, info))


def _list_tar(archive: Path) -> Iterator[_Member]:
    """Yield the files in a tar archive, and refuse one that holds links or is cut short."""
    with tarfile.open(archive) as tar_file:
        while (info := tar_file.next()) is not None:
            # tarfile would otherwise keep every member's header in memory.
            tar_file.members.clear()  # type: ignore[attr-defined]
            if info.isfile():
                file = tar_file.extractfile(info)
                assert file is not None
                yield _Member(info.name, info.size, file.read)
            elif not info.isdir():
                raise DgflowError(
                    f"{archive}: '{info.name}' is a link or a device, which may point outside the "
                    "archive. Pack it again with `tar --dereference --hard-dereference`."
                )

        # tarfile mistakes a truncated or garbled header for the end of the archive. The true end
        # is a whole block of zeros, with only more zeros after it.
        stream = tar_file.fileobj
        is_truncated = stream.tell() < tar_file.offset + tarfile.BLOCKSIZE
        if is_truncated or any(stream.read(MIB)):
            raise tarfile.ReadError("it ends before its end marker")


def _load_member(archive: Path, member: _Member) -> bytes:
    """Return a member's bytes, or raise an error that names the damaged archive."""
    try:
        return member.load()
    except _ARCHIVE_ERRORS as error:
        raise _damaged_archive_error(archive, error) from error


def _damaged_archive_error(archive: Path, error: Exception) -> DgflowError:
    first_line = str(error).partition("\n")[0]
    return DgflowError(f"{archive} is damaged or is not an archive: {first_line}")
