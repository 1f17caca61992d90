"""What jobs write: typed records, read the same way from every container and format version."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from dgflow.core.digest import digest
from dgflow.core.store import Arrays, Json, read_arrays, read_json, reading
from dgflow.core.typed_json import decode
from dgflow.jobs.format_1 import migrated

_INCIDENTAL = {"inputs", "seconds", "threads", "versions"}


def read_header(path: Path) -> Json:
    if path.suffix == ".parquet":
        from dgflow.core.parquet import read_metadata

        header = read_metadata(path)
    else:
        header = read_json(path) if path.suffix == ".json" else read_arrays(path, ())[0]
    with reading(path):
        return migrated(header) if header["format_version"] == 1 else header


@dataclass(frozen=True)
class Record:
    """The fields of one kind of result. They stand in its header, beside its provenance."""

    path: Path = field(default=Path(), kw_only=True, compare=False)

    @classmethod
    def read(cls, path: Path) -> Self:
        header = read_header(path)
        with reading(path):
            return decode(cls, header | {"path": path})

    def arrays(self, *names: str) -> Arrays:
        return read_arrays(self.path, names)[1]


@dataclass(frozen=True)
class Provenance(Record):
    """What every header holds."""

    format_version: int
    kind: str
    key: str
    settings: Any
    inputs: dict[str, str]
    """The SHA-256 of each."""
    versions: dict[str, str]
    seconds: float
    device: str = "cpu"
    precision: str | None = None
    feature_precision: str = "float32"
    """The lower, if the features that it is or that it rests on have two."""
    mixed_precision: bool = False
    identity: str = ""
    made_from: dict[str, str] = field(default_factory=dict)
    """Of a derived result: the `substance` of each input."""
    format_1_settings: Any = None
    substance: str = ""
    """A digest of the header, less what differs each time that the same result is made."""

    def has_precision(self, wanted: str) -> bool:
        # Format version 1 has only `mixed_precision`.
        own = self.precision or ("bfloat16" if self.mixed_precision else "float32")
        return wanted in ("auto", own)

    @classmethod
    def read(cls, path: Path) -> Self:
        header = read_header(path)
        substance = digest({name: header[name] for name in header.keys() - _INCIDENTAL})
        with reading(path):
            return decode(cls, header | {"path": path, "substance": substance})
