"""Write messages and progress to the user's terminal, even from a job whose output is logged."""

import os
import sys
from typing import Any, TextIO

from tqdm import tqdm

SECONDS_BETWEEN_LINES = 30
STDERR_DESCRIPTOR = 2


class Terminal:
    """A file-like object for the standard error that this process started with."""

    def __init__(self) -> None:
        self._stream: TextIO | None = None

    def keep(self) -> None:
        """Hold on to the present standard error. A job calls this before it opens its log."""
        self._stream = os.fdopen(os.dup(STDERR_DESCRIPTOR), "w", errors="replace")

    def write(self, text: str) -> None:
        """Write the text as a whole line, because several jobs share the terminal."""
        line = text.strip()
        if line:
            print(line, file=self._stream or sys.stderr, flush=True)

    def flush(self) -> None:
        """Do nothing, because `write` flushes every line. tqdm needs this method."""


terminal = Terminal()


class _LineByLineProgress(tqdm):  # type: ignore[type-arg]
    """A progress display that prints a new line at each update instead of redrawing a bar."""

    def display(self, msg: str | None = None, pos: int | None = None) -> None:
        """Print one line, and double the pause before the next."""
        self.mininterval = min(2 * self.mininterval, SECONDS_BETWEEN_LINES)
        terminal.write(str(self) if msg is None else msg)


def progress(
    description: str,
    total: int | None,
    unit: str,
    done: int = 0,
    after: float = SECONDS_BETWEEN_LINES,
) -> "tqdm[Any]":
    """Return a tqdm counter that stays silent unless the work turns out to be long.

    Parameters
    ----------
    description : str
        The start of each line, such as "Checking photos".
    total : int or None
        The number of units of work. If it is known, the lines show the time that is left.
    unit : str
        What is counted, such as "images". Bytes are "B", and are shown as kB, MB and so on.
    done : int
        The number of units that are finished already.
    after : float
        The seconds until the first line. Later pauses double, up to `SECONDS_BETWEEN_LINES`.
    """
    if total:
        line_format = "{desc}: {n_fmt}/{total_fmt} {unit}, {remaining} left"
    else:
        line_format = "{desc}: {n_fmt} {unit}"
    return _LineByLineProgress(
        desc=description,
        total=total,
        initial=done,
        unit=unit,
        unit_scale=unit == "B",
        file=terminal,
        delay=after,
        mininterval=after,
        maxinterval=10 * SECONDS_BETWEEN_LINES,
        leave=False,
        bar_format=line_format,
    )
