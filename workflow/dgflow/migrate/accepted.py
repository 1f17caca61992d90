"""Keep the record of the old results and checkpoints that were accepted under today's keys.

`dgflow.migrate.project` adds to the record, and the code that reads headers and checkpoints
applies it. If the file is lost or damaged, the results are simply judged again.
"""

import json
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from dgflow.core.files import write_text
from dgflow.core.store import Json

RECORD_FILE = Path("results/.upgraded.json")


@dataclass
class Accepted:
    """This is one project's record. Additions apply at once in this process, even if unsaved."""

    results: dict[str, Json] = field(default_factory=dict)
    """This maps a result's old key to the header fields that replace its stored ones."""
    checkpoints: dict[str, list[str]] = field(default_factory=dict)
    """This maps a checkpoint's old key to today's keys of its job, one for each precision."""

    def apply(self, header: Json) -> Json:
        """Return the header with today's key if it was accepted, and unchanged otherwise."""
        old_key = header["key"]
        if old_key not in self.results:
            return header
        return header | self.results[old_key] | {"stored_key": old_key}

    def save(self) -> None:
        """Write the record for jobs and later runs, unless nothing has been added."""
        if self != _read(RECORD_FILE):
            write_text(RECORD_FILE, json.dumps(vars(self), indent=1, sort_keys=True) + "\n")


def load_accepted() -> Accepted:
    """Return the record of the project in the working directory.

    Every call returns the same object for as long as the file stays the same.
    """
    try:
        status = RECORD_FILE.stat()
        file_state = f"{status.st_ino} {status.st_size} {status.st_ctime_ns}"
    except OSError:
        file_state = "missing"
    return _read_cached(RECORD_FILE.absolute(), file_state)


@lru_cache(maxsize=1)
def _read_cached(path: Path, file_state: str) -> Accepted:
    """Read the record. `file_state` is only there to expire the cache."""
    return _read(path)


def _read(path: Path) -> Accepted:
    try:
        return Accepted(**json.loads(path.read_text(encoding="utf-8")))
    except (OSError, ValueError, TypeError):
        return Accepted()
