"""Read the text formats that have one record on each line: JSON Lines, and lists of images."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dgflow.core.errors import DgflowError
from dgflow.core.text import encoding_of, open_text
from dgflow.data.images import is_image
from dgflow.data.readers.formats.base import (
    BLOCK_BYTES,
    Block,
    NumberedRow,
    TableFile,
    gather_blocks,
)

_PATH_AND_LABEL = re.compile(r"(?P<path>[^\t,;].*\.\w+)[ \t,;]+(?P<label>[^\s,;]+)")


class JsonLines(TableFile):
    """A file with one JSON object on each line. The keys of all objects are the columns."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._encoding = encoding_of(path, remedy="Save it in UTF-8.")
        names: dict[str, None] = {}
        for records in self._batches():
            for _, record in records:
                names.update(dict.fromkeys(record))
        self.header = list(names)

    def blocks(self) -> Iterator[Block]:
        """Yield the rows in blocks. A key that an object lacks is a missing value."""
        for records in self._batches():
            rows = ((number, list(map(record.get, self.header))) for number, record in records)
            yield from gather_blocks(rows, len(self.header))

    def _batches(self) -> Iterator[list[tuple[int, dict[str, Any]]]]:
        """Yield a few megabytes of objects at a time, each with the number of its line."""
        lines_read = 0
        with open_text(self.path, self._encoding) as file:
            while lines := file.readlines(BLOCK_BYTES):
                yield [
                    (number, self._parse(line, number))
                    for number, line in enumerate(lines, start=lines_read + 1)
                    if line.strip()
                ]
                lines_read += len(lines)

    def _parse(self, line: str, line_number: int) -> dict[str, Any]:
        """Return the object on a line."""
        try:
            record = json.loads(line)
        except ValueError:
            record = None
        if not isinstance(record, dict):
            raise DgflowError(f"{self.path}, row {line_number} is not a JSON object.")
        return record


class PathList(TableFile):
    """A text file of lines such as `photo/dog/1.jpg 0`, which needs no header."""

    def __init__(self, path: Path, encoding: str) -> None:
        self.path = path
        self.header = ["path", "label"]
        self._encoding = encoding

    def blocks(self) -> Iterator[Block]:
        """Yield the lines in blocks."""
        return gather_blocks(_paths_and_labels(self.path, self._encoding), len(self.header))


def is_path_list(path: Path, encoding: str) -> bool:
    """Return whether a file's first row is an image's path and a label, with no other cell."""
    _, cells = next(_paths_and_labels(path, encoding), (0, []))
    return len(cells) == 2 and is_image(cells[0]) and not re.search("[\t,;]", cells[0])


def _paths_and_labels(path: Path, encoding: str) -> Iterator[NumberedRow]:
    """Yield each line as a path and a label, or as one cell if it is not of that form."""
    with open_text(path, encoding) as file:
        for line_number, raw_line in enumerate(file, start=1):
            line = raw_line.strip()
            if "\0" in line:
                raise DgflowError(f"{path} holds a NUL byte, so it is damaged or is not text.")
            if not line or line.casefold() == "path label":
                continue
            match = _PATH_AND_LABEL.fullmatch(line)
            yield line_number, match.groups() if match else [line]
