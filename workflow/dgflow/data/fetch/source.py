"""Descriptions of where a benchmark is published and of the files that it consists of."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from dgflow.core.digest import file_digest

# A server may answer with a login or error page, which is recognised from this many bytes.
SNIFFED_BYTES = 256


@dataclass(frozen=True)
class RemoteFile:
    """A published file, with the URLs to try in order and whatever is known to verify it by."""

    name: str
    urls: list[str] = field(default_factory=list)
    md5: str | None = None
    sha256: str | None = None
    size: int | None = None
    """The size is in bytes."""

    def find_mismatch(self, path: Path) -> str | None:
        """Return why the file at `path` is not this file, or None if it passes every check."""
        with path.open("rb") as file:
            start = file.read(SNIFFED_BYTES).lstrip().lower()
        if start.startswith((b"<!doctype html", b"<html")):
            return "it is a web page, not the file"

        checksums = {"md5": self.md5, "sha256": self.sha256}
        for algorithm, expected in checksums.items():
            if not expected:
                continue
            actual = file_digest(path, algorithm)
            if actual != expected.lower():
                return f"its {algorithm} checksum is {actual}, not {expected}"

        size = path.stat().st_size
        if self.size is not None and size != self.size:
            return f"it has {size:,} bytes, not {self.size:,}"
        return None


@dataclass(frozen=True)
class Source:
    """One place from which a whole benchmark can be downloaded.

    Attributes
    ----------
    via : str
        The way to download: "http", "drive" for Google Drive, or "huggingface".
    repo, revision : str
        The dataset's repository on the Hugging Face Hub, and its branch or commit.
    files : list of RemoteFile
        The files to download. If it is empty, they are the repository's Parquet shards.
    """

    via: str = "http"
    repo: str | None = None
    revision: str = "main"
    files: list[RemoteFile] = field(default_factory=list)

    def without_addresses(self) -> "Source":
        """Return a copy without URLs, so that adding a mirror does not make a download stale."""
        files = [replace(file, urls=[]) for file in self.files]
        return replace(self, files=files)
