"""Keeps count of the files that a reader did not take, and says when they are too many."""

from collections import Counter
from pathlib import PurePosixPath

from dgflow.core.names import listed
from dgflow.data.example import Reading
from dgflow.data.images import REMEDIES, is_image

# Documents, code and annotations, which lie beside examples in any number.
HARMLESS = (
    ".txt", ".md", ".json", ".jsonl", ".xml", ".csv", ".tsv", ".yaml", ".yml", ".html", ".log",
    ".py", ".ipynb", ".sh", ".xmp", ".aae", ".md5", ".lst", ".xlsx", "license", "readme",
)  # fmt: skip
LARGE_SHARE = 0.1
FEW = 5


class PassedOver:
    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._taken, self._passed = Counter[str](), Counter[str]()
        self._suffixes: Counter[str] = Counter()
        self._first = self._last_taken = ""
        self._last_passed: tuple[str, str] | None = None

    def take(self, path: str) -> None:
        self._taken[_top(path)] += 1
        self._last_taken = _stem(path)
        self._settle()

    def skip(self, path: str, why: str) -> None:
        self._settle()
        if path.casefold().endswith(HARMLESS):
            self._reading.notes.add(f"ignored, {why}: {path}", topic=why)
        else:
            self._last_passed = path, why

    def judge(self) -> None:
        self._settle()
        reading, count = self._reading, self._passed.total()
        if not count:
            return
        if not self._taken and all(map(is_image, self._suffixes)):
            return  # That no example was found says more.
        total, kinds = count + self._taken.total(), [s for s, _ in self._suffixes.most_common()]
        fault = f"{count:,} of {total:,} files ({listed(kinds)}) are passed over, as {self._first}"
        remedy = " ".join(dict.fromkeys(REMEDIES[kind] for kind in kinds if kind in REMEDIES))
        whole = [
            top for top, n in self._passed.items() if top and n >= FEW and not self._taken[top]
        ]
        if whole:
            fault += f". That is all of {listed(whole)}"
        # A benchmark is judged by its published counts, whatever else lies in its archive.
        if reading.domains or not (whole or (count >= FEW and count > LARGE_SHARE * total)):
            (reading.warnings if count >= FEW or remedy else reading.notes).add(fault, remedy)
        else:
            hint = reading.layout_hint() if any(map(is_image, kinds)) else ""
            reading.doubt("passed_over", fault, remedy or hint)

    def _settle(self) -> None:
        """A file with the stem of an example, as a raw photo beside its JPEG, loses nothing."""
        if self._last_passed:
            (path, why), self._last_passed = self._last_passed, None
            if _stem(path) == self._last_taken:
                self._reading.notes.add(f"ignored, {why}: {path}", topic=why)
            else:
                self._passed[_top(path)] += 1
                self._suffixes[PurePosixPath(path).suffix.casefold() or "no suffix"] += 1
                self._first = self._first or f"{path} is {why}"


def _top(path: str) -> str:
    return path.partition("/")[0] if "/" in path else ""


def _stem(path: str) -> str:
    return path.rpartition(".")[0] or path
