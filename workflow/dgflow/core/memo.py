"""Answers about files, remembered until the files' sizes or times change. It may all be lost."""

import hashlib
import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from dgflow.core.digest import digest, tree_digest
from dgflow.core.files import write_text

MEMOS = Path("results/.surveys")

Answer = tuple[Any, Iterable[Path]]
"""Anything that JSON holds, and the files that it was found to depend on too."""


def remembered(question: object, watched: Iterable[Path], look: Callable[[], Answer]) -> Any:
    memo, state = MEMOS / f"{digest(question)[:20]}.json", _state(watched)
    with suppress(OSError, ValueError, KeyError, TypeError):
        stored = json.loads(memo.read_text(encoding="utf-8"))
        if stored["state"] == [state, _state(map(Path, stored["listed"]))]:
            return stored["answer"]
    answer, listed = look()
    stored = {"state": [state, _state(listed)], "listed": list(map(str, listed)), "answer": answer}
    with suppress(OSError):  # Other jobs may be writing it too.
        write_text(memo, json.dumps(stored))
    return answer


def remembered_digest(path: Path) -> str:
    watched = sorted(path.iterdir()) if path.is_dir() else [path]
    return remembered(str(path), watched, lambda: (tree_digest(path), []))


def _state(files: Iterable[Path]) -> str:
    state = hashlib.sha256()
    for file in files:
        with suppress(OSError):
            found = file.stat()
            # The change time catches a replacement that kept both size and modification time.
            state.update(f"{found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}".encode())
        state.update(bytes(file) + b"\0")
    return state.hexdigest()
