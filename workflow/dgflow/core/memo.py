"""Cache slow answers about files on disk, until those files' sizes or times change.

The cache only saves time. Deleting it changes no result.
"""

import hashlib
import json
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from dgflow.core.digest import digest, tree_digest
from dgflow.core.files import write_text

CACHE_FOLDER = Path("results/.surveys")

Answer = tuple[Any, Iterable[Path]]
"""This is a value that JSON can hold, and any further files that it turned out to depend on."""

_may_write = True


def stop_writing() -> None:
    """Keep this process from adding to the cache, as jobs and dry runs must. It is still read."""
    global _may_write
    _may_write = False


def may_write() -> bool:
    """Return whether this process adds to the cache."""
    return _may_write


def cached(question: object, watched: Iterable[Path], compute: Callable[[], Answer]) -> Any:
    """Return the cached answer to a question, and compute it if any of its files has changed.

    Parameters
    ----------
    question
        A JSON value that identifies the answer.
    watched
        The files that the answer is known to depend on.
    compute
        A function that returns the answer, and any further files that it depends on.
    """
    cache_file = CACHE_FOLDER / f"{digest(question)[:20]}.json"
    watched_state = state_digest(watched)
    with suppress(OSError, ValueError, KeyError, TypeError):
        entry = json.loads(cache_file.read_text(encoding="utf-8"))
        further_state = state_digest(map(Path, entry["listed"]))
        if entry["state"] == [watched_state, further_state]:
            return entry["answer"]

    start_time = time.time()
    answer, further_files = compute()
    further_state = state_digest(further_files)
    # The further files' state is taken after they were read, so it could hide an edit in between.
    if _may_write and not _any_changed_between(further_files, start_time, time.time()):
        entry = {
            "state": [watched_state, further_state],
            "listed": [str(file) for file in further_files],
            "answer": answer,
        }
        with suppress(OSError):
            write_text(cache_file, json.dumps(entry))
    return answer


def remembered_digest(path: Path) -> str:
    """Return `tree_digest(path)`, reading the file or folder only if it has changed."""
    watched = sorted(path.iterdir()) if path.is_dir() else [path]
    return cached(str(path), watched, lambda: (tree_digest(path), []))


def state_digest(files: Iterable[Path]) -> str:
    """Return a digest of the files' paths, sizes and times."""
    state = hashlib.sha256()
    for file in files:
        with suppress(OSError):
            status = file.stat()
            # The change time catches a replacement that kept both size and modification time.
            state.update(f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}".encode())
        state.update(bytes(file) + b"\0")
    return state.hexdigest()


def _any_changed_between(files: Iterable[Path], start_time: float, end_time: float) -> bool:
    for file in files:
        with suppress(OSError):
            if start_time <= file.stat().st_ctime <= end_time:
                return True
    return False
