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


def progress(what: str, total: int | None, unit: str, done: int = 0) -> "tqdm[Any]":
    return tqdm(
        desc=what,
        total=total,
        initial=done,
        unit=unit,
        unit_scale=unit == "B",
        file=terminal,
        delay=SECONDS_BETWEEN_LINES,
        mininterval=SECONDS_BETWEEN_LINES,
        maxinterval=10 * SECONDS_BETWEEN_LINES,
        leave=False,
        bar_format="{desc}: {n_fmt}/{total_fmt} {unit}, {remaining} left",
    )
