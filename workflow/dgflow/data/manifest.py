"""The rows of a manifest, which is a Parquet file that lists one domain's usable examples.

Every row has the `IDENTITY_COLUMNS`. A row of a table also has its `features`, and a column of
text for each feature that is a category. A free text is in the column `text`, and needs no
features beside it. A row of an image has either a `path` relative to the dataset's folder, or the
encoded `image` itself.
"""

import os
import pickle
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any, NamedTuple

import pyarrow as pa

from dgflow.core.errors import DgflowError
from dgflow.data.example import Example, UnreadableImageRecord, content_digest
from dgflow.data.images import PixelRange, UnreadableImage, decode, salvage
from dgflow.data.messages import Messages
from dgflow.data.survey import DomainSummary

IDENTITY_COLUMNS = ["id", "label", "group", "digest"]
TEXT_COLUMN = "text"
ROWS_PER_CHUNK = 1024
BYTES_PER_CHUNK = 32 * 2**20


def category_column(position: int) -> str:
    """Return the name of the column that holds the text of the feature at this position."""
    return f"category_{position}"


class HashedExample(NamedTuple):
    """An example, and the hash of its content as it was in the dataset's files."""

    example: Example
    digest: str


@dataclass
class Screening:
    """A filter that decodes every image of a domain, and deals with the unreadable ones.

    Attributes
    ----------
    folder : Path
        The folder that the examples' paths are relative to.
    bad_images : str
        What to do with an unreadable image. "stop" lists it in `refused`, "skip" leaves it out,
        and "salvage" keeps as much of it as can be decoded.
    pixel_range : sequence of float or None
        The values of black and white in images of more than 8 bits.
    summary : DomainSummary
        The summary of all examples seen so far, readable or not.
    refused : Messages
        The unreadable images that must stop the run.
    mended : list of UnreadableImageRecord
        The unreadable images that were skipped or salvaged.
    """

    folder: Path
    bad_images: str
    pixel_range: PixelRange = None
    summary: DomainSummary = field(default_factory=DomainSummary)
    refused: Messages = field(default_factory=Messages)
    mended: list[UnreadableImageRecord] = field(default_factory=list)

    def passed(self, examples: Iterable[Example]) -> Iterator[HashedExample]:
        """Yield the usable examples, each with the hash of its content."""
        for example in examples:
            content = example.load(self.folder)
            digest = content_digest(content)
            self.summary.add(example, digest)
            usable = self._screen(example, content)
            if usable is not None:
                yield HashedExample(usable, digest)

    def _screen(self, example: Example, content: bytes) -> Example | None:
        """Return the example, a salvaged version of it, or None if it cannot be used."""
        try:
            decode(content)
        except UnreadableImage as error:
            return self._handle_unreadable(example, content, str(error))
        return example

    def _handle_unreadable(self, example: Example, content: bytes, fault: str) -> Example | None:
        """Record an unreadable image, and return a salvaged version if one is allowed."""
        if self.bad_images == "stop":
            self.refused.add(f"{example.id}: {fault}")
            return None
        if self.bad_images == "salvage":
            try:
                salvaged = salvage(content, self.pixel_range)
            except UnreadableImage:
                pass  # Nothing can be recovered, so the image is skipped.
            else:
                self.mended.append(UnreadableImageRecord(example.id, fault, action="salvaged"))
                return replace(example, content=salvaged)
        self.mended.append(UnreadableImageRecord(example.id, fault, action="skipped"))
        return None


def by_domain(examples: Iterable[Example], spool: IO[bytes]) -> dict[str, Iterator[Example]]:
    """Group examples by domain, without holding them in memory.

    Parameters
    ----------
    examples : iterable of Example
        The examples of all domains, in any order. They are all consumed before this returns.
    spool : binary file
        A temporary file in which the examples wait. It must stay open while the result is used.

    Returns
    -------
    dict
        An iterator over each domain's examples, keyed by the domain's name.
    """
    # An array of 64-bit integers takes far less memory than a list.
    offsets_by_domain: dict[str, array[int]] = defaultdict(lambda: array("q"))
    for example in examples:
        offsets_by_domain[example.domain].append(spool.tell())
        pickle.dump(example, spool)

    def read_back(offsets: Iterable[int]) -> Iterator[Example]:
        for offset in offsets:
            spool.seek(offset)
            yield pickle.load(spool)

    return {domain: read_back(offsets) for domain, offsets in offsets_by_domain.items()}


def in_chunks(examples: Iterable[HashedExample]) -> Iterator[pa.Table]:
    """Yield the rows of a manifest of images as tables that are small enough to hold in memory."""
    rows: list[HashedExample] = []
    n_bytes = 0
    for row in examples:
        rows.append(row)
        n_bytes += _stored_bytes(row.example)
        if len(rows) == ROWS_PER_CHUNK or n_bytes > BYTES_PER_CHUNK:
            yield _to_table(rows)
            rows = []
            n_bytes = 0
    if rows:
        yield _to_table(rows)


def image_bytes(row: dict[str, Any], folder: Path) -> bytes:
    """Return the encoded image of a manifest row, whose path is relative to `folder`.

    Raises
    ------
    DgflowError
        If the image's file has changed since the manifest was written.
    """
    if row["image"] is not None:
        return row["image"]
    path = folder / os.fsdecode(row["path"])
    content = path.read_bytes() if path.is_file() else b""
    if content_digest(content) != row["digest"]:
        raise DgflowError(f"{path} changed during this run. Run again.")
    return content


def _stored_bytes(example: Example) -> int:
    """Return the size of the content that an example puts into the manifest."""
    return len(example.content) if isinstance(example.content, bytes) else 0


def _to_table(rows: list[HashedExample]) -> pa.Table:
    """Return the images as a table with a manifest's columns."""
    columns = {
        "id": [row.example.id for row in rows],
        "label": [row.example.label for row in rows],
        "group": [row.example.group for row in rows],
        "digest": [row.digest for row in rows],
    }
    contents: list[Any] = [row.example.content for row in rows]
    # Paths are stored as bytes, because a file name need not be valid UTF-8.
    paths = [os.fsencode(content) if isinstance(content, Path) else None for content in contents]
    images = [content if isinstance(content, bytes) else None for content in contents]
    columns["path"] = pa.array(paths, pa.binary())
    columns["image"] = pa.array(images, pa.binary())
    return pa.table(columns)
