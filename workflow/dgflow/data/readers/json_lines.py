"""Reads a table with one JSON object on each line, as Hugging Face's metadata.jsonl."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dgflow.core.errors import DgflowError


class JsonLines:
    """The first object's keys are the columns."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.header = list(next(self._objects(), (0, {}))[1])

    def rows(self) -> Iterator[tuple[int, list[Any]]]:
        return ((number, list(map(row.get, self.header))) for number, row in self._objects())

    def decimal_mark(self, columns: list[int]) -> str:
        return "."

    def _objects(self) -> Iterator[tuple[int, dict[str, Any]]]:
        with self.path.open("rb") as file:
            for number, line in enumerate(file, start=1):
                try:
                    if line.strip():
                        yield number, {**json.loads(line)}
                except (ValueError, TypeError) as error:
                    raise DgflowError(f"{self.path}, row {number} is no JSON object.") from error
