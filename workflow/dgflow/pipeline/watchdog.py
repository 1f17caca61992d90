"""Kill a run's local jobs as soon as the run ends, however it ends.

    python watchdog.py RUN_PID [FILE_TO_REMOVE ...]

Every local job is started in this script's process group, and so is whatever a job starts. The
script's standard input is a pipe from the run. The number of each signal that the run catches
arrives on that pipe, and the system closes it when the run dies, even from SIGKILL.

Jobs get no time to clean up, because they must be safe against SIGKILL anyway.
"""

import os
import select
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
GRACE_SECONDS = 7
"""A run that is still there this long after it was told to stop is killed."""
POLL_SECONDS = 0.5
"""This gives a stopped run time to notice its signal, so that it reports no job as failed."""
PIPE = 0


def main() -> None:
    """Wait for the run to end or be stopped, kill its jobs, and then remove the given files."""
    run_pid = int(sys.argv[1])
    job_group = os.getpgrp()
    _wait_for_end_or_signal()

    # The watchdog must outlive the group that it kills, so a child takes over in a new session.
    if os.fork() != 0:
        return
    os.setsid()

    deadline = time.monotonic() + GRACE_SECONDS
    # A run that is stopping may still start a job, so one kill would not be enough.
    while _is_run_alive():
        _kill_jobs(job_group)
        if time.monotonic() > deadline:
            with suppress(ProcessLookupError):
                os.kill(run_pid, signal.SIGKILL)
    _kill_jobs(job_group)

    for file in sys.argv[2:]:
        with suppress(OSError):
            Path(file).unlink()


def _wait_for_end_or_signal() -> None:
    while message := os.read(PIPE, 1):
        if message[0] in STOP_SIGNALS:
            return


def _is_run_alive() -> bool:
    """Wait a moment for the pipe to close, and return whether it is still open."""
    readable, _, _ = select.select([PIPE], [], [], POLL_SECONDS)
    return not readable or os.read(PIPE, 1) != b""


def _kill_jobs(job_group: int) -> None:
    with suppress(OSError):  # There may be none left.
        os.killpg(job_group, signal.SIGKILL)


if __name__ == "__main__":
    main()
