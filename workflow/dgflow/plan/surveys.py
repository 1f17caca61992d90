"""Looks into users' files while planning, behind a cache keyed by their sizes and times."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from dgflow.config.catalogue import Dataset
from dgflow.core.digest import digest, tree_digest
from dgflow.core.files import write_text
from dgflow.core.layout import PACKAGE
from dgflow.data.example import Example, Reading
from dgflow.data.readers import base_folder, locate
from dgflow.data.readers.folder import walk
from dgflow.data.survey import DomainSummary, Survey, take_survey
from dgflow.plan import paths
from dgflow.plan.code import code_digest

Found = tuple[Any, Iterable[Path]]


def survey_of(name: str, dataset: Dataset, path: Path) -> Survey:
    reading = Reading.of(dataset.reading())
    files = locate(path, reading)

    def look() -> Found:
        # A table's images are not under its path, so they are watched one by one.
        listed: list[Path] = []
        folder, is_list = base_folder(files), files[0].is_file()

        def watch(example: Example, content: bytes) -> None:
            if is_list and isinstance(example.content, Path):
                listed.append(folder / example.content)

        survey = take_survey(files, reading, watch)
        reading.raise_problems(f"dataset '{name}'")
        return asdict(survey), listed

    question = digest(str(path), dataset.reading(), code_digest(PACKAGE / "data" / "survey.py"))
    stored = _remembered(question, files, look)
    domains = {domain: DomainSummary(**summary) for domain, summary in stored["domains"].items()}
    return Survey(**stored | {"domains": domains})


def digest_of(path: Path) -> str:
    return _remembered(digest(str(path)), [path], lambda: (tree_digest(path), []))


def _remembered(question: str, watched: list[Path], look: Callable[[], Found]) -> Any:
    cache = Path(paths.SURVEYS, f"{question[:20]}.json")
    state = _state(watched)
    with suppress(OSError, ValueError, KeyError, TypeError):
        stored = json.loads(cache.read_text(encoding="utf-8"))
        if stored["state"] == [state, _state(map(Path, stored["listed"]))]:
            return stored["answer"]
    answer, listed = look()
    stored = {"state": [state, _state(listed)], "listed": list(map(str, listed)), "answer": answer}
    with suppress(OSError):  # Only a cache, which other jobs may be writing too.
        write_text(cache, json.dumps(stored))
    return answer


def _state(watched: Iterable[Path]) -> str:
    state = hashlib.sha256()
    for file in _files(watched):
        with suppress(OSError):
            found = file.stat()
            # The change time catches a replacement that kept both size and modification time.
            state.update(f"{found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}".encode())
        state.update(bytes(file) + b"\0")
    return state.hexdigest()


def _files(watched: Iterable[Path]) -> Iterator[Path]:
    for path in watched:
        yield from (path.joinpath(*parts) for parts in walk(path)) if path.is_dir() else [path]
