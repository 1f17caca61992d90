"""Notice when a table, figure, report, model or file of predictions is no longer as it was written.

People open these files directly, so no later job would meet the damage. Each one's SHA-256 is
therefore kept in a small file beside the results, and is compared whenever a run is planned.
"""

from collections.abc import Iterable
from pathlib import Path

from dgflow.core.digest import file_digest
from dgflow.core.errors import DgflowError
from dgflow.core.files import write_text
from dgflow.core.memo import cached, remembered_digest
from dgflow.core.store import read_arrays

CHECKED_KINDS = ("presentation", "model", "predictions")
RESULTS = Path("results")
CHECKSUM_FOLDER = RESULTS / ".checksums"


def record_checksums(files: Iterable[Path]) -> None:
    """Note the SHA-256 of files that a job has just written."""
    for file in files:
        if file.is_file():
            write_text(_checksum_file(file), file_digest(file))


def forget_checksums(files: Iterable[Path]) -> None:
    """Drop the checksums of files that are about to be written again."""
    for file in files:
        _checksum_file(file).unlink(missing_ok=True)


def has_checksum(file: Path) -> bool:
    """Return whether the job that wrote a file has noted its SHA-256."""
    return _checksum_file(file).is_file()


def is_altered(file: Path) -> bool:
    """Return whether a file exists, and was damaged or edited after it was written."""
    if not file.is_file():
        return False
    if has_checksum(file):
        return remembered_digest(file).encode() != _checksum_file(file).read_bytes()
    # A file without a checksum can still be tested against those of its own format.
    return not cached(["readable", str(file)], [file], lambda: (_is_readable(file), []))


def _checksum_file(file: Path) -> Path:
    return CHECKSUM_FOLDER / f"{file.relative_to(RESULTS)}.sha256"


def _is_readable(file: Path) -> bool:
    try:
        if file.suffix == ".npz":
            read_arrays(file)
        elif file.suffix == ".parquet":
            # Importing pyarrow is slow, and many jobs never need it.
            from dgflow.core.parquet import read_chunks

            for _ in read_chunks(file):
                pass
    except DgflowError:
        return False
    return True
