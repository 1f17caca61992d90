"""Reads lists of `path label`, which have no header."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dgflow.data.images import is_image
from dgflow.data.readers.delimited import DelimitedFile

_LINE = re.compile(r"([^\t,;].*\.\w+)[ \t,;]+([^\s,;]+)")


class PathList:
    def __init__(self, text: DelimitedFile) -> None:
        self._text, self.header = text, ["path", "label"]
        self.path: Path = text.path

    @property
    def is_one(self) -> bool:
        path, *label = next(self.rows(), (0, [""]))[1]
        return bool(label) and is_image(path) and not re.search("[\t,;]", path)

    def rows(self) -> Iterator[tuple[int, list[Any]]]:
        for number, line in enumerate(map(str.strip, self._text.lines()), start=1):
            if line and line.casefold() != "path label":
                yield number, list(found.groups()) if (found := _LINE.fullmatch(line)) else [line]

    def decimal_mark(self, columns: list[int]) -> str:
        return "."
