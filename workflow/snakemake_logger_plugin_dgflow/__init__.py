"""The Snakemake plugin behind `--logger dgflow`, which shows only progress and errors.

Snakemake's own log file still gets every message. This module must not import dgflow, because
Snakemake loads its plugins before a Snakefile has chosen which copy of dgflow to use.
"""

import logging
import os
import re
import sys
import time
from datetime import timedelta
from pathlib import Path
from typing import Any

from snakemake_interface_logger_plugins.base import LogHandlerBase
from snakemake_interface_logger_plugins.common import LogEvent

SECONDS_BETWEEN_LINES = 30
# dgflow sets this variable while it draws progress bars, which replace the lines of progress.
BARS_VARIABLE = "DGFLOW_PROGRESS_BARS"
# Snakemake gives these messages no event type, so they are recognised by how they start.
SHOWN_INFO = ("Nothing to be done", "Creating conda environment")
HIDDEN_WARNINGS = (
    "Workflow defines that rule",
    "Exiting because a job",
    "Failed to setup log file",
    "WorkflowError:\nAt least one job",
    "RuleException:\nCalled",
)
# A job's log matches this if the job itself has told the user why it stopped.
EXPLAINED_FAILURE = re.compile(rb"dgflow: cannot make|\bInterrupted\n\Z")


class LogHandler(LogHandlerBase):
    """Turns each of Snakemake's log records into at most one message on standard error."""

    # Snakemake asks every plugin for these. It adds no filter or formatter if we claim to have one.
    writes_to_stream = True
    writes_to_file = False
    has_filter = True
    has_formatter = True
    needs_rulegraph = False

    def __post_init__(self) -> None:
        self._start_time = time.monotonic()
        self._last_progress_time = self._start_time
        self._output_by_job_id: dict[int, str] = {}

    def emit(self, record: logging.LogRecord) -> None:
        """Take note of a record, and print it if the user needs to see it."""
        # A signal turns logging off, but the failures of the jobs that it killed may be queued.
        if logging.root.manager.disable:
            return
        self._update_forecast(record)
        text = self._format_record(record)
        _note_failure(record, text)
        if text:
            print(text, file=sys.stderr, flush=True)

    def _update_forecast(self, record: Any) -> None:
        """Tell dgflow's forecast when a job starts, finishes or fails."""
        forecast = _get_forecast()
        if forecast is None:
            return
        event = getattr(record, "event", None)
        if event == LogEvent.JOB_INFO and record.log:
            # Snakemake may add a remark after the path.
            output, _, _ = str(record.output[0]).partition(" ")
            self._output_by_job_id[record.jobid] = output
            forecast.begin(output, record.threads, time.monotonic())
        elif event == LogEvent.JOB_FINISHED:
            output = self._output_by_job_id.pop(record.job_id, "")
            forecast.end(output, time.monotonic())
        elif event == LogEvent.JOB_ERROR:
            forecast.fail(self._output_by_job_id.pop(record.jobid, ""))

    def _format_record(self, record: Any) -> str | None:
        """Return the text to show for a record, or None to show nothing."""
        event = getattr(record, "event", None)
        if event == LogEvent.PROGRESS:
            return self._format_progress(record.done, record.total)
        if event == LogEvent.JOB_ERROR:
            return _explain_killed_job(record.log)

        message = record.getMessage()
        exception = getattr(record, "exception", None)
        if exception == "WorkflowError" and "\ndgflow: " in message:
            return _extract_dgflow_error(message)
        if record.levelno >= logging.WARNING:
            return None if message.startswith(HIDDEN_WARNINGS) else message
        return message if message.startswith(SHOWN_INFO) else None

    def _format_progress(self, done: int, total: int) -> str | None:
        """Return a line with the remaining time, unless one was shown recently."""
        if BARS_VARIABLE in os.environ:
            return None
        now = time.monotonic()
        if now - self._last_progress_time < SECONDS_BETWEEN_LINES or done == total:
            return None
        self._last_progress_time = now

        forecast = _get_forecast()
        seconds_left = forecast.seconds_left(now) if forecast else None
        if not seconds_left:
            # Without a forecast, assume that all jobs take equally long.
            seconds_left = (now - self._start_time) * (total - done) / done
        time_left = timedelta(seconds=round(seconds_left))
        return f"{done} of {total} jobs done, {time_left} left at this pace"


def _get_forecast() -> Any:
    """Return dgflow's forecast if the Snakefile has imported it, and None otherwise."""
    module = sys.modules.get("dgflow.pipeline.forecast")
    return getattr(module, "forecast", None)


def _note_failure(record: Any, text: str | None) -> None:
    """Keep the cause of a failure, if a caller in Python has imported the module for that."""
    module = sys.modules.get("dgflow.pipeline.failures")
    if module is None:
        return
    if getattr(record, "event", None) == LogEvent.JOB_ERROR:
        module.failures.add_job(record.log)
    elif text and record.levelno >= logging.ERROR:
        module.failures.add(text)


def _extract_dgflow_error(message: str) -> str:
    """Return dgflow's own error, without the heading and the traceback that Snakemake adds."""
    start = message.index("dgflow: ")
    error, _, _ = message[start:].partition("\n  File ")
    return error.strip()


def _explain_killed_job(log_paths: list[str]) -> str | None:
    """Return a message for a failed job that could not report its own failure.

    A job that fails by itself writes the cause to the terminal and to its log. A log without a
    cause therefore means that the job was killed.
    """
    for path in log_paths:
        try:
            log = Path(path).read_bytes()
        except OSError:
            continue
        if not EXPLAINED_FAILURE.search(log):
            return f"dgflow: a job was killed, perhaps for lack of memory; see {path}"
    return None
