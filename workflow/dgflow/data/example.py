"""What every reader takes and yields."""

import hashlib
from collections.abc import Container
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dgflow.core.errors import DgflowError
from dgflow.core.names import loose, tidy

MESSAGES_KEPT = 200


@dataclass(frozen=True, slots=True)
class Example:
    domain: str
    label: str
    id: str
    content: Path | bytes | NDArray[np.float32]
    """An image file relative to the dataset's folder, an encoded image, or ready features."""
    group: str = ""

    def load(self, folder: Path) -> bytes:
        """The content as bytes; empty for a file that cannot be opened."""
        if isinstance(self.content, Path):
            try:
                return (folder / self.content).read_bytes()
            except OSError:
                return b""
        return self.content if isinstance(self.content, bytes) else self.content.tobytes()


def content_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


@dataclass(frozen=True)
class Mending:
    """An unreadable image that was `skipped` or `salvaged`."""

    id: str
    fault: str
    action: str


@dataclass
class Messages:
    """A list that counts, and does not keep, what goes beyond its first entries."""

    kept: list[str] = field(default_factory=list)
    more: int = 0

    def add(self, message: str) -> None:
        if message in self.kept:
            return
        if len(self.kept) < MESSAGES_KEPT:
            self.kept.append(message)
        else:
            self.more += 1

    def lines(self, most: int = MESSAGES_KEPT) -> list[str]:
        hidden = self.more + len(self.kept[most:])
        return self.kept[:most] + ([f"... and {hidden} more"] if hidden else [])


@dataclass(frozen=True)
class TableOptions:
    """Those of a dataset's options that also bear on a table of new examples."""

    columns: dict[str, str] = field(default_factory=dict)
    ignore_columns: list[str] = field(default_factory=list)
    decimal: str | None = None


@dataclass
class ReadingOptions:
    format: str = "auto"
    folder: str | None = None
    domains: dict[str, int | None] = field(default_factory=dict)
    columns: dict[str, str] = field(default_factory=dict)
    ignore_columns: list[str] = field(default_factory=list)
    decimal: str | None = None
    rename: dict[str, str] = field(default_factory=dict)

    @property
    def table(self) -> TableOptions:
        return TableOptions(self.columns, self.ignore_columns, self.decimal)


@dataclass
class Reading(ReadingOptions):
    """One pass over a dataset: how to read it, and what was found besides its examples."""

    only_domains: Container[str] | None = None
    feature_names: list[str] = field(default_factory=list)
    problems: Messages = field(default_factory=Messages)
    notes: Messages = field(default_factory=Messages)

    @classmethod
    def of(cls, options: ReadingOptions, only_domains: Container[str] | None = None) -> "Reading":
        return cls(**vars(options), only_domains=only_domains)

    def name(self, written: object) -> str:
        """A class or domain name after the user's renaming."""
        name = tidy(written)
        return self.rename.get(name, name)

    def known_domain(self, written: object) -> str | None:
        """The benchmark's own spelling of a domain, if it has that one."""
        key = loose(self.name(written))
        return next((name for name in self.domains if loose(name) == key), None)

    def domain(self, written: object) -> str:
        return (self.known_domain(written) if self.domains else None) or self.name(written)

    def wants(self, domain: str) -> bool:
        return self.only_domains is None or domain in self.only_domains

    def raise_problems(self, subject: str) -> None:
        lines = self.problems.lines(10)
        if len(lines) == 1:
            raise DgflowError(f"{subject}: {lines[0]}")
        if lines:
            raise DgflowError("\n  ".join([f"{subject}:", *lines]))
