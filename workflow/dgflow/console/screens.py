"""Show a run that was started from Python: in a notebook, in a terminal, or as plain lines."""

import sys
import uuid
from collections.abc import Mapping
from html import escape
from typing import Any, Self

from rich.console import Console
from rich.live import Live

from dgflow.console.progress_bars import draw_bars
from dgflow.console.run_status import RunStatus
from dgflow.core.names import terminal_safe
from dgflow.core.progress import JobProgress

Reports = Mapping[str, JobProgress]
"""The latest progress that each job has reported, keyed by its first output."""


class Screen:
    """Prints plain lines on standard error. It is a context manager, as are its subclasses."""

    draws_bars = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        pass

    def print(self, text: str) -> None:
        """Show some lines of text, with their control characters escaped."""
        self._write("\n".join(terminal_safe(line.expandtabs()) for line in text.split("\n")))

    def print_summary(self, summary: str) -> None:
        """Show the summary of a finished run."""
        self.print(summary.rstrip())

    def draw(self, status: RunStatus, reports: Reports) -> None:
        """Show the run's progress, if this screen draws bars."""

    def _write(self, text: str) -> None:
        print(text, file=sys.stderr, flush=True)


class QuietScreen(Screen):
    """Shows nothing."""

    def _write(self, text: str) -> None:
        pass


class TerminalScreen(Screen):
    """Keeps the commands' progress bars below the text, and erases them at the end."""

    draws_bars = True

    def __init__(self, console: Console) -> None:
        self._console = console
        self._live = Live(
            console=console,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )

    def __enter__(self) -> Self:
        self._live.start()
        # A hidden cursor would stay hidden after Ctrl-Z or `kill -9`.
        self._console.show_cursor()
        return self

    def __exit__(self, *error: object) -> None:
        self._live.stop()

    def draw(self, status: RunStatus, reports: Reports) -> None:
        """Redraw the bars."""
        self._live.update(draw_bars(status, reports), refresh=True)

    def _write(self, text: str) -> None:
        self._console.out(text)


class NotebookScreen(Screen):
    """Draws the bars as HTML in one output of a notebook's cell, which needs no widgets."""

    draws_bars = True

    def __init__(self, shell: Any) -> None:
        self._publisher = shell.display_pub
        self._display_id = uuid.uuid4().hex
        self._status: RunStatus | None = None
        self._html = ""

    def __exit__(self, *error: object) -> None:
        # The bars stay in the notebook, where they must not claim that jobs are still running.
        if self._status:
            self.draw(self._status._replace(time_line="", jobs=[], n_more_jobs=0), {})

    def print_summary(self, summary: str) -> None:
        """Show nothing, because a notebook shows the result itself."""

    def draw(self, status: RunStatus, reports: Reports) -> None:
        """Show the bars, or update them if they have changed."""
        html = _bars_as_html(status, reports)
        if not status.stages or html == self._html:
            return
        lines = [f"{stage.name}: {stage.progress}" for stage in status.stages]
        self._publisher.publish(
            {"text/html": html, "text/plain": "\n".join(lines)},
            transient={"display_id": self._display_id},
            update=self._status is not None,
        )
        self._status = status
        self._html = html

    def _write(self, text: str) -> None:
        # A notebook would show standard error in red.
        print(text)


def open_screen(is_quiet: bool) -> Screen:
    """Return the screen that suits this process."""
    if is_quiet:
        return QuietScreen()
    # Only a process that has imported IPython can be a notebook's kernel.
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if hasattr(shell, "kernel"):
        return NotebookScreen(shell)
    console = Console(stderr=True, highlight=False)
    return TerminalScreen(console) if sys.stderr.isatty() and console.is_interactive else Screen()


def _bars_as_html(status: RunStatus, reports: Reports) -> str:
    rows = []
    for stage in status.stages:
        rows.append(
            _html_row(stage.name, _html_bar(stage.n_finished, stage.n_planned), stage.progress)
        )
    if status.time_line:
        rows.append(f'<div style="grid-column: span 3">{escape(status.time_line)}</div>')
    for job in status.jobs:
        report = reports.get(job.output)
        if report is None or not report.text:
            rows.append(_html_row(job.description, "", job.clock))
        else:
            bar = _html_bar(report.done, report.total) if report.total else ""
            rows.append(_html_row(job.description, bar, report.text))
    if status.n_more_jobs:
        rows.append(_html_row(f"and {status.n_more_jobs:,} more", "", ""))
    style = "display: grid; grid-template-columns: 28em 12em auto; gap: 0.2em 1em"
    return f'<div class="tex2jax_ignore mathjax_ignore" style="{style}">{"".join(rows)}</div>'


def _html_row(name: str, bar_html: str, text: str) -> str:
    return f"<div>{escape(name)}</div><div>{bar_html}</div><div>{escape(text)}</div>"


def _html_bar(done: float, total: float) -> str:
    return f'<progress value="{done}" max="{total}" style="width: 100%"></progress>'
