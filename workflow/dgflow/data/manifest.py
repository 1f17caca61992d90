"""A domain's manifest: its checked examples, each as a path, an encoded image or features."""

import os
import pickle
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa

from dgflow.core.errors import DgflowError
from dgflow.core.parquet import to_column
from dgflow.data.example import Example, Mending, content_digest
from dgflow.data.images import PixelRange, UnreadableImage, decode, salvage
from dgflow.data.messages import Messages
from dgflow.data.survey import DomainSummary

IDENTITY_COLUMNS = ["id", "label", "group", "digest"]
ROWS_PER_CHUNK = 1024
BYTES_PER_CHUNK = 2**25


@dataclass
class Screening:
    """Decodes every image of a domain, and deals with bad ones as `bad_images` says."""

    folder: Path
    bad_images: str
    pixel_range: PixelRange = None
    summary: DomainSummary = field(default_factory=DomainSummary)
    refused: Messages = field(default_factory=Messages)
    mended: list[Mending] = field(default_factory=list)

    def passed(self, examples: Iterable[Example]) -> Iterator[tuple[Example, str]]:
        """The examples to use, each with the hash of its content."""
        for example in examples:
            content = example.load(self.folder)
            hashed = content_digest(content)
            self.summary.add(example, hashed)
            try:
                if not isinstance(example.content, np.ndarray):
                    decode(content)
            except UnreadableImage as fault:
                if mended := self._mend(example, content, str(fault)):
                    yield mended, hashed
            else:
                yield example, hashed

    def _mend(self, example: Example, content: bytes, fault: str) -> Example | None:
        if self.bad_images == "stop":
            self.refused.add(f"{example.id}: {fault}")
            return None
        try:
            saved = salvage(content, self.pixel_range) if self.bad_images == "salvage" else None
        except UnreadableImage:
            saved = None
        action = "salvaged" if saved else "skipped"
        self.mended.append(Mending(example.id, fault, action))
        return replace(example, content=saved) if saved else None


def by_domain(examples: Iterable[Example], spool: IO[bytes]) -> dict[str, Iterator[Example]]:
    """Sorts one pass into domains. The examples wait in `spool`, so that memory stays flat."""
    offsets: dict[str, array[int]] = defaultdict(lambda: array("q"))
    for example in examples:
        offsets[example.domain].append(spool.tell())
        pickle.dump(example, spool)

    def replay(places: Iterable[int]) -> Iterator[Example]:
        for place in places:
            spool.seek(place)
            yield pickle.load(spool)

    return {domain: replay(places) for domain, places in offsets.items()}


def in_chunks(examples: Iterable[tuple[Example, str]]) -> Iterator[pa.Table]:
    held: list[tuple[Example, str]] = []
    size = 0
    for example, hashed in examples:
        held.append((example, hashed))
        size += 0 if isinstance(example.content, Path) else memoryview(example.content).nbytes  # type: ignore[arg-type]
        if len(held) == ROWS_PER_CHUNK or size > BYTES_PER_CHUNK:
            yield _chunk(held)
            held, size = [], 0
    if held:
        yield _chunk(held)


def image_bytes(row: dict[str, Any], folder: Path) -> bytes:
    """The encoded image of one manifest row."""
    if row["image"] is not None:
        return row["image"]
    path = folder / os.fsdecode(row["path"])
    content = path.read_bytes() if path.is_file() else b""
    if content_digest(content) != row["digest"]:
        raise DgflowError(f"{path} changed during this run. Run again.")
    return content


def _chunk(held: list[tuple[Example, str]]) -> pa.Table:
    contents: list[Any] = [example.content for example, _ in held]
    columns = {
        "id": [example.id for example, _ in held],
        "label": [example.label for example, _ in held],
        "group": [example.group for example, _ in held],
        "digest": [hashed for _, hashed in held],
    }
    if isinstance(contents[0], np.ndarray):
        return pa.table({**columns, "features": to_column(np.stack(contents))})
    paths = [os.fsencode(c) if isinstance(c, Path) else None for c in contents]
    images = [c if isinstance(c, bytes) else None for c in contents]
    binary = pa.binary()
    return pa.table({**columns, "path": pa.array(paths, binary), "image": pa.array(images, binary)})
