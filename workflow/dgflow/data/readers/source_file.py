"""One of a dataset's tables or arrays, with what its place among the others says."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from dgflow.core.errors import DgflowError


class NoDomain(DgflowError):
    """Nothing in a file or in its path gives the domain."""


@dataclass(frozen=True)
class SourceFile:
    path: Path
    folder: Path
    """Its own, relative to the dataset's."""
    stated: dict[str, str]
    """The domain, label or group that a layout or a partition gives all its rows."""
    named: str
    """The domain that it is named after, for when nothing else gives one."""
    seen: Counter[str]
    """The rows of each domain so far, in this file and those before it."""
    labels: Path | None = None
    """The file that holds its labels, if it does not."""

    @property
    def knows_domain(self) -> bool:
        return bool(self.named or "domain" in self.stated)

    def next_id(self, domain: str) -> str:
        self.seen[domain] += 1
        return f"{domain}/{self.seen[domain]}"
