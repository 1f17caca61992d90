"""Cuts Snakemake's messages down to progress and what went wrong. Its log keeps them all."""

import re
import time
from datetime import timedelta

from dgflow.core.progress import SECONDS_BETWEEN_LINES

_ROUTINE = re.compile(
    r"Workflow defines that rule |Assuming unrestricted |Building DAG |Using shell: |Provided \w+: "
    r"|Rules claiming more |Conda environments: ignored|Activating conda |Job stats:"
    r"|job +count$|-+ +-+$"
    r"|[\w-]+ +\d+$|Select jobs to |Execute \d+ jobs|\[\w{3} \w{3} .*\d{4}\]$|Finished jobid"
    r"|Complete log|Elapsed time|RuleException:|CalledProcessError in |Will exit after "
    r"|Shutting down|Exiting because a job |WorkflowError:$|Waiting for more resources"
)
_STEPS = re.compile(r"(\d+) of (\d+) steps")
_FAILED_COMMAND = re.compile(
    r"Command .*(results/logs/\S+\.log).*' (returned non-zero exit status (\d+)|died.*)"
)
_LOCKED = (
    "dgflow: this folder is locked. If no other run is using it, an earlier one was killed: "
    "`dgflow run --unlock`, then run again."
)


class QuietLog:
    def __init__(self) -> None:
        self._began = self._last_shown = time.monotonic()

    def shown(self, line: str) -> str | None:
        if steps := _STEPS.match(line):
            return self._progress(int(steps[1]), int(steps[2]))
        if failed := _FAILED_COMMAND.match(line):
            killed = f"dgflow: a job was killed, perhaps for lack of memory; see {failed[1]}"
            # With status 1 the job has given its own cause.
            return None if failed[3] == "1" else killed
        if "Directory cannot be locked" in line:
            return _LOCKED
        return None if _ROUTINE.match(line) else line

    def _progress(self, done: int, total: int) -> str | None:
        now = time.monotonic()
        if now - self._last_shown < SECONDS_BETWEEN_LINES or done == total:
            return None
        self._last_shown = now
        left = timedelta(seconds=round((now - self._began) * (total - done) / done))
        return f"{done} of {total} jobs done, {left} left at this pace"
