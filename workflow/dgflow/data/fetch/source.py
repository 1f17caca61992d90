"""Where a benchmark is published, and how its files are known."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from dgflow.core.digest import file_digest


@dataclass(frozen=True)
class RemoteFile:
    name: str
    urls: list[str] = field(default_factory=list)
    md5: str | None = None
    sha256: str | None = None
    size: int | None = None

    def fault_in(self, path: Path) -> str | None:
        """Why `path` is not this file, as far as can be told."""
        with path.open("rb") as file:
            if file.read(256).lstrip().lower().startswith((b"<!doctype html", b"<html")):
                return "it is a web page, not the file"
        for algorithm, expected in (("md5", self.md5), ("sha256", self.sha256)):
            if expected and (found := file_digest(path, algorithm)) != expected.lower():
                return f"its {algorithm} checksum is {found}, not {expected}"
        if self.size not in (None, path.stat().st_size):
            return f"it has {path.stat().st_size:,} bytes, not {self.size:,}"
        return None


@dataclass(frozen=True)
class Source:
    via: str = "http"
    repo: str | None = None
    revision: str = "main"
    files: list[RemoteFile] = field(default_factory=list)

    def without_addresses(self) -> "Source":
        return replace(self, files=[replace(file, urls=[]) for file in self.files])
