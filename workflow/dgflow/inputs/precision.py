"""Gives all domains of a dataset one precision, so that rounding adds no shift between them."""

from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from dgflow.core.errors import DgflowError
from dgflow.core.files import write_text
from dgflow.jobs.record import Provenance


def shared_precision(folder: Path, wanted: str, suits_device: str) -> str:
    """For `auto`: that of the domains in `folder`, or of the first job to begin one."""
    note = folder / ".precision"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".precision.lock"):
        if wanted == "auto":
            noted = note.read_text(encoding="utf-8") if note.exists() else suits_device
            wanted = _stored_in(folder) or noted
        write_text(note, wanted)
    return wanted


def _stored_in(folder: Path) -> str | None:
    for file in sorted(folder.glob("[!.]*.parquet")):
        # Snakemake may be removing it, to make it again.
        with suppress(DgflowError):
            return Provenance.read(file).precision or "float32"
    return None
