"""A one-node SLURM in its own network namespace, and ways to run commands beside it."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from helpers import completed

PROMPTLY = ("--slurm-init-seconds-before-status-checks", "1")
# A submit limit needs SLURM's accounting database, so this wrapper refuses in SLURM's own words.
LIMITED_SBATCH = """#!/bin/sh
if [ "$(squeue --noheader | wc -l)" -ge {limit} ]; then
    echo "sbatch: error: QOSMaxSubmitJobPerUserLimit" >&2
    echo "sbatch: error: Batch job submission failed: Job violates accounting/QOS policy" \\
        "(job submit limit, user's size and/or time limits)" >&2
    exit 1
fi
exec {sbatch} "$@"
"""


@dataclass
class Slurm:
    state: Path
    pid: int

    def inside(self, *command):
        """The command, as it runs in SLURM's namespace, which has no network."""
        path = f"PATH={self.state / 'bin'}{os.pathsep}{os.environ['PATH']}"
        # A shell ignores SIGINT for what it starts in the background, and the tests may be that.
        environment = ["env", "--default-signal", f"SLURM_CONF={self.state / 'slurm.conf'}", path]
        return ["nsenter", f"--net=/proc/{self.pid}/ns/net", *environment, *map(str, command)]

    def call(self, *command, folder=None, **options):
        return completed(self.inside(*command), folder or self.state, **options)

    def run(self, folder, *arguments, **options):
        """What `dgflow run --profile slurm` printed."""
        return self.call(*dgflow_run(*arguments), folder=folder, **options)

    @contextmanager
    def running(self, folder, *arguments):
        """The process of `dgflow run --profile slurm`, which prints to run.log."""
        command = self.inside(*dgflow_run(*arguments))
        with (folder / "run.log").open("w") as log:
            process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
        try:
            yield process
        finally:
            process.kill()
            process.wait()

    def jobs(self):
        """The fields of every submission so far, in order."""
        lines = self.call("scontrol", "--oneliner", "show", "jobs").splitlines()
        jobs = [dict(re.findall(r"(\S+?)=(\S*)", line)) for line in lines if "JobId=" in line]
        return sorted(jobs, key=lambda job: int(job["JobId"]))

    def queue(self):
        """The state of each submission that has not ended."""
        return self.call("squeue", "--noheader", "--format=%T").split()

    def set_partition(self, name, state):
        self.call("scontrol", "update", f"PartitionName={name}", f"State={state}")

    def limit_submissions(self, limit):
        wrapper = self.state / "bin" / "sbatch"
        wrapper.write_text(LIMITED_SBATCH.format(limit=limit, sbatch=shutil.which("sbatch")))
        wrapper.chmod(0o755)


def dgflow_run(*arguments):
    return [sys.executable, "-m", "dgflow", "run", *arguments, "--profile", "slurm", *PROMPTLY]


@contextmanager
def private_slurm():
    script = Path(__file__).with_name("one_node_slurm.sh")
    # Not below pytest's folder, whose path is too long for a socket.
    with tempfile.TemporaryDirectory() as state:
        command = ["unshare", "--net", "bash", script, state]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as daemons:
            assert daemons.stdout.readline() == b"ready\n"
            yield Slurm(Path(state), daemons.pid)


def wait_until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"still not so after {seconds} seconds"
        time.sleep(0.2)
