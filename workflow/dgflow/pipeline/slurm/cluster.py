"""Call SLURM's commands for one run, whose submissions all have the same job name."""

import os
import re
import shlex
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from snakemake_executor_plugin_slurm.utils import time_to_seconds
from snakemake_executor_plugin_slurm.validation import validate_or_get_slurm_job_id

COMMAND_TIMEOUT_SECONDS = 300
CANCEL_TIMEOUT_SECONDS = 4

# This script waits until its input is closed, and then cancels the run's submissions on each
# cluster that a line of the input has named. An empty line stands for the default cluster. If
# SLURM does not answer, it keeps trying for about ten minutes.
WATCHDOG_SCRIPT = """
sort -u | while read -r cluster; do
    for attempt in $(seq 20); do
        scancel --name "$0" --user "$(id -u)" ${cluster:+--clusters "$cluster"} && break
        sleep 30
    done
done
"""


class SubmissionId(NamedTuple):
    """SLURM's number for a submission, and the name of its cluster if the user has chosen one."""

    number: str
    cluster: str = ""


class Status(NamedTuple):
    """A submission's state, such as PENDING, and SLURM's reason for it, such as Priority."""

    state: str
    reason: str = ""


class PartitionLimits(NamedTuple):
    """The longest time limit of a partition, and the memory of its largest node, where known."""

    minutes: int | None
    mem_mb: int | None


class RefusedError(Exception):
    """sbatch did not accept a submission. The message is what it printed."""


class Cluster:
    """This submits, watches and cancels the SLURM jobs of one run.

    It starts a small watchdog process, which cancels them all when `close` is called or when this
    process ends. That also covers SIGKILL, after which no code of this process can run.

    Parameters
    ----------
    run_name
        The job name of all the run's submissions.
    """

    def __init__(self, run_name: str) -> None:
        self._run_name = run_name
        # The empty name stands for the default cluster.
        self._clusters_tried: set[str] = set()
        self._clusters_in_use: set[str] = set()
        self._watchdog = subprocess.Popen(
            ["sh", "-c", WATCHDOG_SCRIPT, run_name],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=_environment_without_filters(),
            # In its own session, it is spared the signals that are sent to the whole run.
            start_new_session=True,
        )
        assert self._watchdog.stdin
        self._watchdog_input = self._watchdog.stdin

    def submit(self, command: str, cluster: str) -> SubmissionId:
        """Run an sbatch command line, and raise a `RefusedError` if it fails."""
        if cluster not in self._clusters_tried:
            self._clusters_tried.add(cluster)
            self._watchdog_input.write(f"{cluster}\n".encode())
            self._watchdog_input.flush()
        # The watchdog's input stays open while sbatch runs, so it cannot miss this submission.
        watchdog_descriptor = self._watchdog_input.fileno()
        process = subprocess.run(
            command, shell=True, capture_output=True, text=True, pass_fds=[watchdog_descriptor]
        )
        if process.returncode != 0:
            raise RefusedError(" ".join((process.stderr or process.stdout).split()))
        self._clusters_in_use.add(cluster)
        number, _, _ = process.stdout.strip().partition(";")
        return SubmissionId(validate_or_get_slurm_job_id(number, process.stdout), cluster)

    def statuses(self) -> dict[SubmissionId, Status] | None:
        """Return the status of each submission that SLURM remembers, or None if it is down."""
        statuses = {}
        for cluster in self._clusters_tried:
            # The option --all includes hidden partitions.
            options = ["--all", "--states=all", f"--name={self._run_name}", "--format=%i|%T|%r"]
            output = _output_of(["squeue", "--noheader", *options], cluster)
            # A cluster that has never accepted a job may not exist, so it is not waited for.
            if output is None and cluster in self._clusters_in_use:
                return None
            rows = re.findall(r"^(\d+)\|(\w+)\|(.*)$", output or "", re.MULTILINE)
            for number, state, reason in rows:
                statuses[SubmissionId(number, cluster)] = Status(state, reason)
        return statuses

    def cancel(self, submission: SubmissionId) -> None:
        """Cancel one submission. Nothing happens if it has ended already."""
        _output_of(["scancel", submission.number], submission.cluster)

    def close(self) -> None:
        """Cancel whatever the run still has in the queue."""
        self._watchdog_input.close()
        # If SLURM is slow to answer, the watchdog finishes after this process has ended.
        with suppress(subprocess.TimeoutExpired):
            self._watchdog.wait(CANCEL_TIMEOUT_SECONDS)


def cancel_run(run_name: str, cluster: str) -> None:
    """Cancel all submissions of another run."""
    _output_of(["scancel", "--name", run_name, "--user", str(os.getuid())], cluster)


def partition_limits(partition_option: str, cluster: str) -> PartitionLimits | None:
    """Return the limits of the partition that an option such as `-p gpu` names, if SLURM says."""
    command = ["sinfo", "--noheader", "--exact", "--format=%l|%m", *shlex.split(partition_option)]
    rows = re.findall(r"^(\S+)\|(\d+)", _output_of(command, cluster) or "", re.MULTILINE)
    if not rows:
        return None

    # sinfo prints "infinite" for no time limit, and 1 MB where the site has set no memory size.
    seconds = [time_to_seconds(time_limit) for time_limit, _ in rows]
    mem_mb = max(int(memory) for _, memory in rows)
    return PartitionLimits(
        minutes=int(max(seconds) // 60) if all(seconds) else None,
        mem_mb=mem_mb if mem_mb > 1 else None,
    )


def _output_of(command: Sequence[str], cluster: str) -> str | None:
    """Return what one of SLURM's commands prints, or None if it fails."""
    cluster_options = ["--clusters", cluster] if cluster else []
    try:
        process = subprocess.run(
            [*command, *cluster_options],
            capture_output=True,
            text=True,
            env=_environment_without_filters(),
            timeout=COMMAND_TIMEOUT_SECONDS,
            check=True,
        )
    except subprocess.SubprocessError:
        return None
    return process.stdout


def _environment_without_filters() -> dict[str, str]:
    """Return the environment without variables such as SQUEUE_PARTITION, which would hide jobs."""
    prefixes = ("SQUEUE_", "SCANCEL_", "SINFO_")
    return {name: value for name, value in os.environ.items() if not name.startswith(prefixes)}
