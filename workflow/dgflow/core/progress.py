"""Progress with time remaining, shown only once work has proved long."""

import os
import sys
from typing import Any, TextIO

from tqdm import tqdm

SECONDS_BETWEEN_LINES = 30


class Terminal:
    """The standard error that this process started with, which a job's log does not replace."""

    def __init__(self) -> None:
        self._stream: TextIO | None = None

    def keep(self) -> None:
        self._stream = os.fdopen(os.dup(2), "w", errors="replace")

    def write(self, text: str) -> None:
        # Whole lines, since jobs share the terminal.
        if text.strip():
            print(text.strip(), file=self._stream or sys.stderr, flush=True)

    def flush(self) -> None:
        """Nothing is held back."""


terminal = Terminal()


class _Lines(tqdm):  # type: ignore[type-arg]
    def display(self, msg: str | None = None, pos: int | None = None) -> None:
        self.mininterval = min(2 * self.mininterval, SECONDS_BETWEEN_LINES)
        terminal.write(str(self) if msg is None else msg)


def progress(
    what: str, total: int | None, unit: str, done: int = 0, after: float = SECONDS_BETWEEN_LINES
) -> "tqdm[Any]":
    """The first line comes `after` seconds, and the pauses then double up to the usual one."""
    counted = "{n_fmt}/{total_fmt} {unit}, {remaining} left" if total else "{n_fmt} {unit}"
    return _Lines(
        desc=what,
        total=total,
        initial=done,
        unit=unit,
        unit_scale=unit == "B",
        file=terminal,
        delay=after,
        mininterval=after,
        maxinterval=10 * SECONDS_BETWEEN_LINES,
        leave=False,
        bar_format="{desc}: " + counted,
    )
