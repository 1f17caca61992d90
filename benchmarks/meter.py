"""Run a command, and write its CPU time and peak memory to a JSON file.

Usage: python meter.py REPORT_FILE COMMAND...

`harness.measure` starts this as a process of its own, because the system reports only the total
usage of all the children that a process has ever had.
"""

import ctypes
import json
import os
import resource
import subprocess
import sys
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36


def main(report_file: str, command: list[str]) -> int:
    """Run the command, wait for every process that it starts, and return its exit status."""
    if sys.platform == "linux":
        # Adopt orphaned processes, or the time of dgflow's forked jobs would not be counted.
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
    status = subprocess.run(command).returncode
    while True:
        try:
            os.wait()
        except ChildProcessError:
            break

    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    report = {
        "cpu_seconds": usage.ru_utime + usage.ru_stime,
        "peak_mb": usage.ru_maxrss * 1024 / 1e6,
    }
    Path(report_file).write_text(json.dumps(report))
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2:]))
