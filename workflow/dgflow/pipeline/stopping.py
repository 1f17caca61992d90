"""Make Ctrl-C, SIGTERM and SIGHUP end a run in the same way, and leave none of its jobs behind.

A signal ends the process at once, because an exception at an arbitrary line can leave Snakemake's
event loop stuck. Local jobs are then killed by a separate process, `watchdog.py`, just as they are
after SIGKILL. Only a run that has jobs on a cluster gets an exception first, to cancel them.
"""

import atexit
import logging
import os
import signal
import subprocess
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn

from dgflow.core.progress import STDERR_DESCRIPTOR
from dgflow.pipeline import watchdog
from dgflow.pipeline.watchdog import STOP_SIGNALS

_received_signal: int | None = None
_needs_cleanup = False


def stop_on_signals() -> None:
    """Let each of `STOP_SIGNALS` stop the run, unless it is ignored, as SIGHUP is under `nohup`."""
    for number in STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, stop)


def stop(number: int, frame: object) -> None:
    """Handle a signal by printing one line and exiting. Further signals change nothing."""
    global _received_signal
    if _received_signal is not None:
        return
    _received_signal = number

    # Snakemake would report each killed job as a failure, and Python each abandoned coroutine.
    logging.disable()
    warnings.simplefilter("ignore")
    sys.unraisablehook = lambda unraisable: None

    name = signal.Signals(number).name
    message = f"dgflow: stopped by {name}. Finished jobs are kept; run again to continue.\n"
    # The signal may have interrupted `print`, and after SIGHUP there may be no terminal.
    with suppress(OSError):
        os.write(STDERR_DESCRIPTOR, message.encode())
    if _needs_cleanup:
        raise SystemExit
    _exit_now(number)


@contextmanager
def cleanup_on_stop() -> Iterator[None]:
    """Let a signal raise `SystemExit` within this block, and end the process only after it."""
    global _needs_cleanup
    _needs_cleanup = True
    try:
        yield
    finally:
        _needs_cleanup = False
        if _received_signal is not None:
            _exit_now(_received_signal)


def _exit_now(signal_number: int) -> NoReturn:
    """Exit without waiting for any thread, with the status that shells use for this signal."""
    atexit._run_exitfuncs()  # These remove the temporary folders.
    os._exit(128 + signal_number)


class Watchdog:
    """Start `watchdog.py`, which kills the local jobs when this process ends or is told to stop.

    Parameters
    ----------
    files_to_remove
        The watchdog removes these files once the run and its jobs are gone.

    Attributes
    ----------
    job_group
        The process group in which jobs must be started.
    """

    def __init__(self, files_to_remove: Sequence[Path]) -> None:
        read_end, self._pipe = os.pipe()
        command = [sys.executable, "-I", "-S", watchdog.__file__, str(os.getpid())]

        # The watchdog inherits this mask, so that it outlasts a signal that is sent to everyone.
        old_mask = signal.pthread_sigmask(signal.SIG_BLOCK, [*STOP_SIGNALS, signal.SIGTSTP])
        self._process = subprocess.Popen(
            [*command, *files_to_remove], stdin=read_end, stdout=subprocess.PIPE, process_group=0
        )
        os.close(read_end)
        self.job_group = self._process.pid
        # Python writes each signal to the pipe at once, even if this process is stuck in a C call.
        os.set_blocking(self._pipe, False)
        signal.set_wakeup_fd(self._pipe)
        signal.pthread_sigmask(signal.SIG_SETMASK, old_mask)

        # To the terminal, the jobs' group is in the background. These two lines let Ctrl-Z reach
        # the jobs all the same, and let them write messages whatever the terminal's settings.
        signal.signal(signal.SIGTSTP, self._pause)
        signal.signal(signal.SIGTTOU, signal.SIG_IGN)
        atexit.register(self._close)

    def _pause(self, number: int, frame: object) -> None:
        """Suspend the jobs and this process, and let the jobs continue when this process does."""
        with suppress(OSError):
            os.killpg(self.job_group, signal.SIGTSTP)
            os.kill(os.getpid(), signal.SIGSTOP)
            os.killpg(self.job_group, signal.SIGCONT)

    def _close(self) -> None:
        """Tell the watchdog that the run is over, and wait until it has cleaned up."""
        if _received_signal is not None:
            return  # Other threads can still start jobs, so the pipe must close only when they die.
        signal.set_wakeup_fd(-1)
        os.close(self._pipe)
        self._process.communicate()  # Its output stays open until its child has ended too.
