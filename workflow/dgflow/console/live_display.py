"""Keep a display at the bottom of the terminal, and print all other output above it.

Jobs are separate processes, so their messages would be written into the middle of the display. To
prevent that, standard error becomes a pipe while the display is shown. One thread reads the pipe
and does all the drawing.
"""

import atexit
import json
import os
import select
import sys
import threading
import time
from contextlib import suppress

from rich.console import Console
from rich.live import Live

from dgflow.console.progress_bars import ProgressBars
from dgflow.core.names import terminal_safe
from dgflow.core.progress import BARS_VARIABLE, REPORT_PREFIX, STDERR_DESCRIPTOR, JobProgress

STDOUT_DESCRIPTOR = 1
SECONDS_BETWEEN_DRAWS = 1
READ_BYTES = 2**16
END_MARK = "\0end"
"""This is sent through the pipe to end the display, after everything that was written before."""
# A terminal that accepts no output, as after Ctrl-S, must not keep a stopped run alive.
MAX_CLOSING_SECONDS = 5


def can_redraw() -> bool:
    """Return whether the terminal can move its cursor, which one with `TERM=dumb` cannot."""
    return Console(stderr=True).is_interactive


class LiveDisplay:
    """A context manager that shows progress bars on standard error, which must be a terminal."""

    def __init__(self, bars: ProgressBars) -> None:
        self._bars = bars
        self._read_end, self._write_end = os.pipe()
        # Standard output is left alone if it goes to a file or to another program.
        self._originals = {
            descriptor: os.dup(descriptor)
            for descriptor in (STDOUT_DESCRIPTOR, STDERR_DESCRIPTOR)
            if os.isatty(descriptor)
        }
        terminal = os.fdopen(os.dup(STDERR_DESCRIPTOR), "w", errors="replace")
        self._console = Console(file=terminal, highlight=False)
        self._live = Live(
            console=self._console,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._thread = threading.Thread(target=self._relay, daemon=True)

    def __enter__(self) -> None:
        sys.stdout.flush()
        self._live.start()
        # A hidden cursor would stay hidden after Ctrl-Z or `kill -9`.
        self._console.show_cursor()
        self._thread.start()
        # A signal ends the process without `__exit__`, but with the functions registered here.
        atexit.register(self._close)
        os.environ[BARS_VARIABLE] = "1"
        for descriptor in self._originals:
            os.dup2(self._write_end, descriptor)

    def __exit__(self, *error: object) -> None:
        sys.stdout.flush()
        self._close()
        atexit.unregister(self._close)

    def _close(self) -> None:
        """Print what is still in the pipe, erase the display, and give the terminal back."""
        os.environ.pop(BARS_VARIABLE, None)
        for descriptor, original in self._originals.items():
            os.dup2(original, descriptor)
        os.write(self._write_end, f"{END_MARK}\n".encode())
        self._thread.join(MAX_CLOSING_SECONDS)

    def _relay(self) -> None:
        """Show the lines that arrive through the pipe, and redraw the bars, until `END_MARK`."""
        unfinished_line = b""
        next_draw_time = 0.0
        has_ended = False
        while not has_ended:
            messages = []
            seconds_to_wait = max(0, next_draw_time - time.monotonic())
            is_readable, _, _ = select.select([self._read_end], [], [], seconds_to_wait)
            if is_readable:
                received = unfinished_line + os.read(self._read_end, READ_BYTES)
                *lines, unfinished_line = received.split(b"\n")
                texts = [line.decode(errors="replace") for line in lines]
                has_ended = any(text.endswith(END_MARK) for text in texts)
                messages = self._take_reports(texts)

            # Even if the terminal has been closed, the pipe must be read, or jobs would wait.
            with suppress(OSError):
                if messages:
                    self._console.out(*messages, sep="\n")
                if has_ended:
                    self._live.stop()
                elif time.monotonic() >= next_draw_time:
                    next_draw_time = time.monotonic() + SECONDS_BETWEEN_DRAWS
                    self._live.update(self._bars.render(time.monotonic()), refresh=True)

    def _take_reports(self, lines: list[str]) -> list[str]:
        """Give the jobs' reports of progress to the bars, and return the other lines as text."""
        messages = []
        for line in lines:
            message, is_report, report = line.removesuffix(END_MARK).partition(REPORT_PREFIX)
            if is_report:
                self._bars.note(JobProgress(*json.loads(report)))
            # Blank lines are kept, but not lines that held only a report or `END_MARK`.
            if message or not line:
                messages.append(terminal_safe(message.expandtabs()))
        return messages
