"""`--logger dgflow`: shows only progress and what went wrong. Snakemake's log keeps the rest."""

import logging
import re
import sys
import time
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Any

from snakemake_interface_logger_plugins.base import LogHandlerBase
from snakemake_interface_logger_plugins.common import LogEvent

SECONDS_BETWEEN_LINES = 30
# Messages with no event of their own.
NEWS = ("Nothing to be done", "Creating conda environment", "Terminating processes")
NO_NEWS = (
    "Workflow defines that rule",
    "Exiting because a job",
    "WorkflowError:\nAt least one job",
    "RuleException:\nCalled",
)
INTERRUPTED = re.compile(r"^Terminating processes|exit status 130\b|Signals\.SIGINT")
LOCKED = (
    "dgflow: this folder is locked. If no other run is using it, an earlier one was killed: "
    "`dgflow run --unlock`, then run again."
)


class LogHandler(LogHandlerBase):
    writes_to_stream = has_filter = has_formatter = True
    writes_to_file = needs_rulegraph = False

    def __post_init__(self) -> None:
        self._began = self._last_shown = time.monotonic()
        self._outputs: dict[int, str] = {}
        self._is_interrupted = False

    def emit(self, record: logging.LogRecord) -> None:
        if line := self._line(record, record.getMessage()):
            print(line, file=sys.stderr, flush=True)

    def _line(self, record: Any, message: str) -> str | None:
        event, exception = getattr(record, "event", None), getattr(record, "exception", None)
        self._is_interrupted |= bool(INTERRUPTED.search(message))
        if event == LogEvent.JOB_INFO and record.log and (forecast := _forecast()):
            self._outputs[record.jobid] = output = str(record.output[0]).partition(" ")[0]
            forecast.begin(output, record.threads, time.monotonic())
        if event == LogEvent.JOB_FINISHED and (forecast := _forecast()):
            forecast.end(self._outputs.pop(record.job_id, ""), time.monotonic())
        if event == LogEvent.PROGRESS:
            return self._progress(record.done, record.total)
        if event == LogEvent.JOB_ERROR:
            return None if self._is_interrupted else _unexplained(record.log)
        if exception == "LockException":
            return LOCKED
        if exception == "WorkflowError" and "\ndgflow: " in message:
            return message[message.index("dgflow: ") :].partition("\n  File ")[0].strip()
        if record.levelno >= logging.WARNING:
            return None if message.startswith(NO_NEWS) else message
        return message if message.startswith(NEWS) else None

    def _progress(self, done: int, total: int) -> str | None:
        now = time.monotonic()
        if now - self._last_shown < SECONDS_BETWEEN_LINES or done == total:
            return None
        self._last_shown = now
        by_count = (now - self._began) * (total - done) / done
        by_cost = (forecast := _forecast()) and forecast.seconds_left(now)
        left = timedelta(seconds=round(by_cost or by_count))
        return f"{done} of {total} jobs done, {left} left at this pace"


def _forecast() -> Any:
    """Not imported: every Snakemake loads this plugin, before a Snakefile picks its own dgflow."""
    return getattr(sys.modules.get("dgflow.pipeline.forecast"), "forecast", None)


def _unexplained(logs: list[str]) -> str | None:
    """A job that fails by itself gives its own cause, in the terminal and in its log."""
    for log in logs:
        with suppress(OSError):
            if not re.search(rb"dgflow: cannot make|\bInterrupted\n\Z", Path(log).read_bytes()):
                return f"dgflow: a job was killed, perhaps for lack of memory; see {log}"
    return None
