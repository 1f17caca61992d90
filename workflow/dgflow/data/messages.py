"""What there is to say about a dataset, each thing once however often it is found."""

from collections import Counter

TOPICS_KEPT = 200


class Messages:
    """Keeps the first message on each of the first topics, and counts the rest."""

    def __init__(self) -> None:
        self._first: dict[str, tuple[str, str]] = {}
        self._repeats: Counter[str] = Counter()
        self._unkept = 0

    def add(self, message: str, remedy: str = "", topic: str = "") -> None:
        if (key := topic or message) in self._first:
            self._repeats[key] += bool(topic)
        elif len(self._first) < TOPICS_KEPT:
            self._first[key] = message, remedy
        else:
            self._unkept += 1

    def __len__(self) -> int:
        return len(self._first) + self._unkept

    def lines(self, most: int = TOPICS_KEPT) -> list[str]:
        lines = []
        for key, (message, remedy) in list(self._first.items())[:most]:
            more = f" (and {self._repeats[key]:,} more)" if self._repeats[key] else ""
            lines.append(". ".join(filter(None, [message + more, remedy])))
        hidden = len(self) - len(lines)
        return lines + ([f"... and {hidden:,} more"] if hidden else [])
