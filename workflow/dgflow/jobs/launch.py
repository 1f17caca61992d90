"""Run one job. `client.py` starts this script unless a server is there to take the job.

    python -P launch.py LOG THREADS < request.json

It is run by its path and loads dgflow from beside itself, so a job's environment needs only
third-party libraries. It imports as little as possible at the top, because NumPy must find the
number of threads set, and because the process may only start a server (see `forking`).
"""

import errno
import importlib.util
import io
import json
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

EXIT_FAILED = 1
EXIT_INTERRUPTED = 130


def main() -> int:
    """Run the job that the command line and standard input describe, and return its exit status."""
    _import_dgflow()
    from dgflow.core.threads import ONE_THREAD
    from dgflow.jobs.forking import run_forked

    os.environ.update(ONE_THREAD)
    try:
        return run_forked(run_job, sys.argv[1:], sys.stdin.read())
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED


def run_job(arguments: Sequence[str], request_json: str) -> int:
    """Run a job in this process, and return its exit status.

    Everything that the job prints goes to its log. The cause of a failure is also shown in the
    terminal.
    """
    from dgflow.core import memo
    from dgflow.core.errors import DgflowError
    from dgflow.core.progress import terminal
    from dgflow.core.typed_json import decode
    from dgflow.jobs.context import JobContext, JobRequest
    from dgflow.jobs.runtime import RuntimeConfig

    log, threads = arguments
    request = decode(JobRequest, json.loads(request_json))
    runtime = decode(RuntimeConfig, json.loads(os.environ["DGFLOW_RUNTIME"]))
    context = JobContext(request, runtime, int(threads))
    terminal.keep(job=str(context.output))
    memo.stop_writing()
    try:
        _redirect_output(Path(log))
        context.run()
        print(f"Wrote {context.output} in {context.seconds:.1f} s (peak memory {_peak_mb()} MB)")
    except KeyboardInterrupt:
        print("Interrupted", flush=True)
        return EXIT_INTERRUPTED
    except (Exception, SystemExit) as error:
        import traceback

        is_expected = isinstance(error, DgflowError)
        cause = str(error) if is_expected else _describe_unexpected(error, log)
        message = f"dgflow: cannot make {context.output}: {cause}"
        terminal.write(message)
        with suppress(OSError):  # The log may be on a full disk.
            if not is_expected:
                traceback.print_exc()
            print(message, flush=True)
        return EXIT_FAILED
    return 0


def _import_dgflow() -> None:
    """Import the package that contains this file.

    Adding its parent folder to `sys.path` would not do, because for an installed dgflow that would
    let every other installed package into the job's conda environment.
    """
    init_file = Path(__file__).parents[1] / "__init__.py"
    module_spec = importlib.util.spec_from_file_location("dgflow", init_file)
    assert module_spec and module_spec.loader
    package = importlib.util.module_from_spec(module_spec)
    sys.modules["dgflow"] = package
    module_spec.loader.exec_module(package)


def _redirect_output(log: Path) -> None:
    """Send standard output and standard error to the log, also for libraries written in C."""
    with log.open("w") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A job that is stopped is killed, and whatever is in a buffer would be lost.
        sys.stdout.reconfigure(line_buffering=True)


def _peak_mb() -> int:
    """Return the most memory that this process has used."""
    import resource

    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit // 10**6


def _describe_unexpected(error: BaseException, log: str) -> str:
    for code in (errno.ENOSPC, errno.EDQUOT):
        # Some libraries pass on only the text of the system's error.
        if getattr(error, "errno", None) == code or os.strerror(code) in str(error):
            return "the disk is full. Free some space and run again; finished jobs are kept."
    return f"{type(error).__name__}: {error} (the traceback is in {log})"


if __name__ == "__main__":
    sys.exit(main())
