"""The setting `layout`: a pattern that paths are matched with, or are built from."""

import re
from collections.abc import Callable
from functools import cached_property

from dgflow.core.names import tidy

_FIELD = re.compile(r"\{([^{}:/]+)(?::0(\d))?\}")
_PIECE = re.compile(r"(\{[^{}]+\}|\*)")


class PathPattern:
    def __init__(self, pattern: str) -> None:
        self.pattern = tidy(pattern).replace("\\", "/").removeprefix("./")
        if re.search("[{}]", _FIELD.sub("", self.pattern)):
            raise ValueError("its braces should each hold one name, as in {domain}/{label}/*")
        self.fields = list(dict.fromkeys(name for name, _ in _FIELD.findall(self.pattern)))

    @property
    def builds_paths(self) -> bool:
        """For a table. With a `*` it can only be matched with the paths that the table lists."""
        return "*" not in self.pattern

    def filled(self, value_of: Callable[[str], str]) -> str:
        """`{name:03}` pads with zeros, which a spreadsheet will have taken off."""
        return _FIELD.sub(lambda at: value_of(at[1]).zfill(int(at[2] or 0)), self.pattern)

    def readings(self, path: str) -> list[dict[str, str]]:
        """The values that the fields can have in this path, the likeliest first.

        Within a name, a field takes all the words that it can, but no number with them.
        """
        found = dict.fromkeys(m.groups() for regex in self._regexes if (m := regex.fullmatch(path)))
        return [dict(zip(self.fields, values, strict=True)) for values in found]

    @cached_property
    def _regexes(self) -> list[re.Pattern[str]]:
        ways = self._regex(r"[^/\d]+", "[^/]*?"), self._regex("[^/]+?", "[^/]*")
        return [re.compile(way, re.IGNORECASE | re.DOTALL) for way in ways]

    def _regex(self, field: str, star: str) -> str:
        seen, names = set(), []
        for name in self.pattern.split("/"):
            pieces = _PIECE.split(name)
            is_alone = len(pieces) == 3
            for index, piece in enumerate(pieces):
                if not (found := _FIELD.fullmatch(piece)):
                    pieces[index] = star if piece == "*" else re.escape(piece)
                elif (group := f"f{self.fields.index(found[1])}") in seen:
                    pieces[index] = f"(?P={group})"
                else:
                    seen.add(group)
                    pieces[index] = f"(?P<{group}>{'[^/]+' if is_alone else field})"
            names.append("".join(pieces))
        # A last `*` also takes in subfolders.
        return "/".join([*names[:-1], ".+"] if self.pattern.endswith("/*") else names)
