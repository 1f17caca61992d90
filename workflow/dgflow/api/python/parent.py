"""Run a request in a child process, show what that process writes, and return its outcome."""

import json
import os
import signal
import subprocess
import sys
from collections import deque
from dataclasses import asdict
from pathlib import Path

from dgflow.api.python.messages import OUTCOME_FILE, REQUEST_FILE, STATUS_PREFIX, Outcome, Request
from dgflow.console.run_status import RunStatus
from dgflow.console.screens import Screen
from dgflow.core.errors import DgflowError
from dgflow.core.layout import PACKAGE
from dgflow.core.progress import REPORT_PREFIX, JobProgress
from dgflow.pipeline.watchdog import STOP_SIGNALS

# The child must import this very copy of dgflow, even if only the caller's `sys.path` leads to it.
CHILD_PROGRAM = """
import sys
package_folder, exchange, parent_pid = sys.argv[1:]
if package_folder not in sys.path:
    sys.path.insert(0, package_folder)
from dgflow.api.python.child import main
main(exchange, int(parent_pid))
"""
HOW_TO_CONTINUE = "Finished jobs are kept; call again to continue."
LAST_LINES_KEPT = 20


def run_in_child(request: Request, project: Path, exchange: Path, screen: Screen) -> Outcome:
    """Run a request, and return only when the child and all of its jobs have ended.

    Parameters
    ----------
    request : Request
    project : Path
        The folder that the child works in.
    exchange : Path
        A temporary folder for the request and the outcome.
    screen : Screen
        This shows the child's output.
    """
    request.wants_bars = screen.draws_bars
    (exchange / REQUEST_FILE).write_text(json.dumps(asdict(request)), encoding="utf-8")
    with _start_child(project, exchange) as child:
        try:
            last_lines = _relay_output(child, screen)
        except BaseException as error:
            child.terminate()
            # The run's watchdog keeps the output open until it has killed the jobs.
            child.communicate()
            if isinstance(error, KeyboardInterrupt):
                screen.print(f"Stopped. {HOW_TO_CONTINUE}")
            raise

    outcome_file = exchange / OUTCOME_FILE
    if not outcome_file.exists():
        raise DgflowError(_describe_early_end(child.returncode, last_lines))
    outcome = Outcome(**json.loads(outcome_file.read_text(encoding="utf-8")))
    if outcome.error:
        raise DgflowError(outcome.error)
    return outcome


def _start_child(project: Path, exchange: Path) -> subprocess.Popen[bytes]:
    environment = dict(os.environ)
    # Jupyter sets this to a module of its own, which a job's environment may lack.
    environment.pop("MPLBACKEND", None)
    arguments = [str(PACKAGE.parent), str(exchange), str(os.getpid())]
    return subprocess.Popen(
        [sys.executable, "-P", "-c", CHILD_PROGRAM, *arguments],
        cwd=project,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )


def _relay_output(child: subprocess.Popen[bytes], screen: Screen) -> list[str]:
    """Show the messages and progress of the child and its jobs, and return the last messages."""
    assert child.stdout
    last_lines: deque[str] = deque(maxlen=LAST_LINES_KEPT)
    reports: dict[str, JobProgress] = {}
    for raw_line in child.stdout:
        line = raw_line.decode(errors="replace").rstrip("\r\n")
        message, _, status = line.partition(STATUS_PREFIX)
        message, _, report_json = message.partition(REPORT_PREFIX)
        # Blank lines are kept, but not lines that held only progress.
        if message or not line:
            last_lines.append(message)
            screen.print(message)
        if report_json:
            report = JobProgress(*json.loads(report_json))
            reports[report.job] = report
        if status:
            screen.draw(RunStatus.from_json(status), reports)
    return list(last_lines)


def _describe_early_end(status: int, last_lines: list[str]) -> str:
    """Return why a child ended without an outcome, from its exit status and its last output."""
    if status == -signal.SIGKILL:
        return f"the run was killed, perhaps for lack of memory. {HOW_TO_CONTINUE}"
    for number in STOP_SIGNALS:
        if status in (128 + number, -number):
            return f"the run was stopped by {number.name}. {HOW_TO_CONTINUE}"
    return "\n".join([f"the run ended unexpectedly, with exit status {status}.", *last_lines])
