"""Runs one job: its output goes to its log, and the cause of a failure to the terminal too."""

import errno
import json
import os
import resource
import sys
import traceback
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from dgflow.core.errors import DgflowError
from dgflow.core.progress import terminal
from dgflow.core.typed_json import decode
from dgflow.jobs.context import JobContext, JobRequest
from dgflow.jobs.runtime import RuntimeConfig


def main(arguments: Sequence[str], order: str) -> int:
    log, threads = arguments
    site = decode(RuntimeConfig, json.loads(os.environ["DGFLOW_SITE"]))
    context = JobContext(decode(JobRequest, json.loads(order)), site, int(threads))
    terminal.keep()
    try:
        with Path(log).open("w") as file:
            os.dup2(file.fileno(), 1)
            os.dup2(file.fileno(), 2)
        context.run()
        print(f"Wrote {context.output} in {context.seconds:.1f} s, with at most {_peak_mb()} MB")
    except KeyboardInterrupt:
        print("Interrupted", flush=True)
        return 130
    except (Exception, SystemExit) as error:
        message = f"dgflow: cannot make {context.output}: {_cause(error, log)}"
        terminal.write(message)
        with suppress(OSError):
            if not isinstance(error, DgflowError):
                traceback.print_exc()
            print(message, flush=True)
        return 1
    return 0


def _peak_mb() -> int:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit // 10**6


def _cause(error: BaseException, log: str) -> str:
    if isinstance(error, DgflowError):
        return str(error)
    full = (errno.ENOSPC, errno.EDQUOT)
    if getattr(error, "errno", None) in full or any(os.strerror(n) in str(error) for n in full):
        return "the disk is full. Free some space and run again; finished jobs are kept."
    return f"{type(error).__name__}: {error} (the traceback is in {log})"
