"""Read jobs' results as typed records, in the same way for every file type and format version."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from dgflow.core.store import (
    FORMAT_VERSION,
    Arrays,
    Json,
    read_arrays,
    read_json,
    reading,
    substance_digest,
)
from dgflow.core.typed_json import decode
from dgflow.migrate.accepted import load_accepted
from dgflow.migrate.headers import upgrade_header


def read_header(path: Path) -> Json:
    """Return the header of a .json, .npz or .parquet result, in today's layout.

    A `DgflowError` is raised if the file is missing, damaged, or from a later release.
    """
    if path.suffix == ".parquet":
        # Importing pyarrow is slow, and many jobs never need it.
        from dgflow.core.parquet import read_metadata

        header = read_metadata(path)
    elif path.suffix == ".json":
        header = read_json(path)
    else:
        header, _ = read_arrays(path, names=())

    if header["format_version"] < FORMAT_VERSION:
        with reading(path):
            header = load_accepted().apply(upgrade_header(header))
    return header


@dataclass(frozen=True)
class Record:
    """This is the base class of results. A subclass's fields are stored in the file's header."""

    path: Path = field(default=Path(), kw_only=True, compare=False)

    @classmethod
    def read(cls, path: Path) -> Self:
        """Return the record that is stored in a file, without loading its arrays."""
        header = read_header(path)
        with reading(path):
            return decode(cls, header | {"path": path})

    def arrays(self, *names: str) -> Arrays:
        """Load the named arrays from the record's file."""
        _, arrays = read_arrays(self.path, names)
        return arrays


@dataclass(frozen=True)
class Provenance(Record):
    """These are the fields that every header has, which say how its result was made."""

    format_version: int
    kind: str
    key: str
    settings: Any
    inputs: dict[str, str]
    """This maps the path of each input file to its SHA-256."""
    versions: dict[str, str]
    seconds: float
    device: str = "cpu"
    precision: str | None = None
    """This is None for a job that has no choice of precision."""
    feature_precision: str = "float32"
    """This is bfloat16 if the result is, or was made from, any features in bfloat16."""
    identity: str = ""
    """A job that resolves a name (see `Spec.RESOLVES`) says here what the name meant."""
    made_from: dict[str, str] = field(default_factory=dict)
    """A derived result maps the path of each input to that input's `substance`."""
    substance: str = ""
    """This digest of the header stays the same when the same result is made again."""

    def has_precision(self, wanted: str) -> bool:
        """Return whether the result suits the config's `precision`. Any result suits `auto`."""
        return wanted in ("auto", self.precision or "float32")

    @classmethod
    def read(cls, path: Path) -> Self:
        """Return the provenance of the result in a file."""
        header = read_header(path)
        substance = header.get("substance") or substance_digest(header)
        with reading(path):
            return decode(cls, header | {"path": path, "substance": substance})
