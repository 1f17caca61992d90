"""A collection of messages about a dataset that stays short however many examples are faulty."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from dgflow.core.names import quoted

MAX_TOPICS = 200

_LIST_OF_COLUMNS = re.compile(r"`(?:ignore_columns|keep_columns|categorical): \[(.*?)\]`")
_NEEDS_NO_QUOTES = re.compile(r"-?\d+(\.\d+)?|domain|label|group|id")


def list_setting(setting: str, present: Sequence[str], added: Sequence[str]) -> str:
    """Return a line of config that adds names to a setting, and keeps those that it has."""
    names = ", ".join(quoted(name) for name in dict.fromkeys([*present, *added]))
    return f"`{setting}: [{names}]`"


def mapping_setting(setting: str, values: Mapping[str, str | list[str]]) -> str:
    """Return a line of config that gives a setting these keys and values.

    Examples
    --------
    >>> mapping_setting("missing", {"chol": ["0", "n/a"]})
    '`missing: {"chol": [0, "n/a"]}`'
    """
    items = []
    for key, value in values.items():
        text = quoted(value) if isinstance(value, str) else f"[{', '.join(map(_scalar, value))}]"
        items.append(f"{_scalar(key)}: {text}")
    return f"`{setting}: {{{', '.join(items)}}}`"


def missing_setting(present: Mapping[str, list[str]], added: Mapping[str, list[str]]) -> str:
    """Return a line of config that adds values to `missing` by column, and keeps those it has."""
    merged = dict(present)
    for name, values in added.items():
        merged[name] = list(dict.fromkeys([*merged.get(name, []), *values]))
    return mapping_setting("missing", merged)


def _scalar(text: str) -> str:
    """Return text for a YAML file, in quotes unless it is a plain number or a role."""
    return text if _NEEDS_NO_QUOTES.fullmatch(text) else quoted(text)


@dataclass
class _Message:
    """The first message on a topic, and the number of later ones."""

    text: str
    remedy: str
    repeats: int = 0

    def line(self) -> str:
        """Return the message, its number of repeats and its remedy as one line."""
        line = self.text
        if self.repeats:
            line += f" (and {self.repeats:,} more)"
        if self.remedy:
            line += f". {self.remedy}"
        return line


class Messages:
    """Messages grouped by topic, so that a fault in a million rows is reported once.

    Only the first message on each topic is kept, and later ones are counted. Topics after the
    first `MAX_TOPICS` are also only counted.
    """

    def __init__(self) -> None:
        self._by_topic: dict[str, _Message] = {}
        self._overflow = 0

    def add(self, message: str, remedy: str = "", topic: str = "") -> None:
        """Record a message.

        Parameters
        ----------
        message : str
            What was found, without a final full stop.
        remedy : str, optional
            A sentence that tells the user what to do about it.
        topic : str, optional
            Messages with the same topic are shown as the first one "(and N more)". Without a
            topic, a message that repeats an earlier one exactly is ignored.
        """
        key = topic or message
        if key in self._by_topic:
            if topic:
                self._by_topic[key].repeats += 1
        elif len(self._by_topic) < MAX_TOPICS:
            self._by_topic[key] = _Message(message, remedy)
        else:
            self._overflow += 1

    def advises_on(self, name: str) -> bool:
        """Return whether any remedy suggests ignoring, keeping or retyping this column."""
        lists = [
            names
            for message in self._by_topic.values()
            for names in _LIST_OF_COLUMNS.findall(message.remedy)
        ]
        return any(quoted(name) in names for names in lists)

    def __len__(self) -> int:
        return len(self._by_topic) + self._overflow

    def lines(self, most: int = MAX_TOPICS) -> list[str]:
        """Return a line for each of the first `most` topics, and one that counts the rest."""
        messages = list(self._by_topic.values())
        lines = [message.line() for message in messages[:most]]
        hidden = len(self) - len(lines)
        if hidden:
            lines.append(f"... and {hidden:,} more")
        return lines
