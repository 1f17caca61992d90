"""What every reader takes and yields."""

import hashlib
from collections.abc import Callable, Container
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from dgflow.core.errors import DgflowError
from dgflow.core.names import loose, tidy
from dgflow.data.messages import Messages

OverridableError = Literal[
    "no_shared_class", "split_names", "equal_numbers", "unlabelled", "huge_values", "passed_over",
    "dark_images", "images_unused",
]  # fmt: skip
"""What stops a run, unless the dataset's `accept` names it."""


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


@dataclass(frozen=True)
class TableOptions:
    """Those of a dataset's options that also bear on a table of new examples."""

    columns: dict[str, str] = field(default_factory=dict)
    ignore_columns: list[str] = field(default_factory=list)
    decimal: str | None = None
    encoding: str | None = None
    layout: str | None = None


@dataclass
class ReadingOptions:
    format: str = "auto"
    folder: str | None = None
    domains: dict[str, int | None] = field(default_factory=dict)
    columns: dict[str, str] = field(default_factory=dict)
    ignore_columns: list[str] = field(default_factory=list)
    decimal: str | None = None
    rename: dict[str, str] = field(default_factory=dict)
    encoding: str | None = None
    layout: str | None = None
    ignore_classes: list[str] = field(default_factory=list)
    ignore_domains: list[str] = field(default_factory=list)
    duplicates: str = "keep"
    pixel_range: tuple[float, ...] | None = None
    accept: list[str] = field(default_factory=list)

    @property
    def table(self) -> TableOptions:
        given = self.columns, self.ignore_columns, self.decimal, self.encoding, self.layout
        return TableOptions(*given)


@dataclass
class Reading(ReadingOptions):
    """One pass over a dataset: how to read it, and what was found besides its examples."""

    only_domains: Container[str] | None = None
    feature_names: list[str] = field(default_factory=list)
    problems: Messages = field(default_factory=Messages)
    """They stop a run."""
    warnings: Messages = field(default_factory=Messages)
    """They may make its results mislead."""
    notes: Messages = field(default_factory=Messages)
    layout_hint: Callable[[], str] = str
    """Offers the layouts that the files would fit, if the present reading makes no sense."""

    @classmethod
    def of(cls, options: ReadingOptions, only_domains: Container[str] | None = None) -> "Reading":
        given = {each.name: getattr(options, each.name) for each in fields(ReadingOptions)}
        return cls(**given, only_domains=only_domains)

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

    def wants(self, domain: str, label: str, where: str = "an example") -> bool:
        """Whether to read such an example. If not, the reason is recorded."""
        if domain in self.ignore_domains or label in self.ignore_classes:
            self.notes.add(f"left out as asked: {where}", topic="ignored")
        elif not (domain and label):
            role, setting = ("label", "classes") if domain else ("domain", "domains")
            remedy = f'Fill it in, or leave such rows out with `ignore_{setting}: [""]`.'
            self.problems.add(f"{where} has no {role}", remedy, topic=f"no {role}")
        else:
            return self.only_domains is None or domain in self.only_domains
        return False

    def doubt(self, kind: OverridableError, message: str, remedy: str, topic: str = "") -> None:
        if kind in self.accept:
            self.warnings.add(message, topic=topic)
        else:
            remedy += f" If it is meant, set `accept: [{kind}]`."
            self.problems.add(message, remedy.strip(), topic)

    def raise_problems(self, subject: str) -> None:
        lines = self.problems.lines(10)
        if len(lines) == 1:
            raise DgflowError(f"{subject}: {lines[0]}")
        if lines:
            raise DgflowError("\n  ".join([f"{subject}:", *lines]))
