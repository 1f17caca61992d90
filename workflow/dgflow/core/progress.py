"""Write messages and progress to the user's terminal, even from a job whose output is logged.

While a run draws progress bars, it reads what its jobs write here (see `console/live_display.py`).
A job then sends its progress as a `JobProgress`. Everywhere else, progress is a plain line of text.
"""

import json
import os
import sys
from typing import Any, NamedTuple, TextIO

from tqdm import tqdm

SECONDS_BETWEEN_LINES = 30
SECONDS_BETWEEN_REPORTS = 1
STDERR_DESCRIPTOR = 2

BARS_VARIABLE = "DGFLOW_PROGRESS_BARS"
"""A run sets this environment variable while it draws progress bars."""
REPORT_PREFIX = "\0progress "
"""This starts a line that holds a `JobProgress` as JSON, and is not meant to be shown."""


class JobProgress(NamedTuple):
    """How far a job has got.

    Attributes
    ----------
    job : str
        The job's first output file.
    done : float
    total : float or None
    text : str
        The progress in words, such as "120/400 images, 00:48 left". It is empty once the counted
        work has ended.
    """

    job: str
    done: float
    total: float | None
    text: str


class Terminal:
    """A file-like object for the standard error that this process started with."""

    def __init__(self) -> None:
        self._stream: TextIO | None = None
        self.job = ""

    def keep(self, job: str = "") -> None:
        """Hold on to the present standard error. A job calls this before it opens its log.

        `job` is the job's first output file, under which its progress is reported.
        """
        self.job = job
        self._stream = os.fdopen(os.dup(STDERR_DESCRIPTOR), "w", errors="replace")

    def write(self, text: str) -> None:
        """Write the text as a whole line, because several jobs share the terminal."""
        line = text.strip()
        if line:
            # `print` would write the line's end separately, and another job could come between.
            stream = self._stream or sys.stderr
            stream.write(f"{line}\n")
            stream.flush()

    def flush(self) -> None:
        """Do nothing, because `write` flushes every line. tqdm needs this method."""


terminal = Terminal()


class _LineByLineProgress(tqdm):  # type: ignore[type-arg]
    """A progress display that prints a new line at each update instead of redrawing a bar."""

    def display(self, msg: str | None = None, pos: int | None = None) -> None:
        """Print one line, and double the pause before the next."""
        self.mininterval = min(2 * self.mininterval, SECONDS_BETWEEN_LINES)
        terminal.write(str(self) if msg is None else msg)


class _ReportedProgress(tqdm):  # type: ignore[type-arg]
    """A job's progress, which is sent to the run so that the run can draw it."""

    def display(self, msg: str | None = None, pos: int | None = None) -> None:
        """Send one report. tqdm passes an empty `msg` when the work has ended."""
        report = JobProgress(terminal.job, self.n, self.total, str(self) if msg is None else msg)
        terminal.write(REPORT_PREFIX + json.dumps(report, default=float))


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
        A job's progress bar does not wait for this.
    """
    counts = "{n_fmt}/{total_fmt} {unit}, {remaining} left" if total else "{n_fmt} {unit}"
    counter_class: type[tqdm[Any]]
    if terminal.job and BARS_VARIABLE in os.environ:
        counter_class = _ReportedProgress
        line_format = counts
        after = SECONDS_BETWEEN_REPORTS
    else:
        counter_class = _LineByLineProgress
        line_format = "{desc}: " + counts
    return counter_class(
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
