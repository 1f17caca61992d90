"""Write the sbatch command for a batch. Snakemake's SLURM plugin supplies most of its options."""

import shlex
from collections.abc import Hashable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from snakemake.iocontainers import ResourceList
from snakemake_executor_plugin_slurm.submit_string import get_submit_command
from snakemake_executor_plugin_slurm.utils import get_job_wildcards, set_gres_string
from snakemake_executor_plugin_slurm.validation import validate_slurm_extra

from dgflow.jobs.resuming import DEFAULT_SAVE_SECONDS
from dgflow.pipeline.slurm.batches import Batch
from dgflow.pipeline.slurm.cluster import PartitionLimits, partition_limits
from dgflow.pipeline.slurm.dispatcher import Request

BATCH_SCRIPT = Path(__file__).with_name("run_batch.sh")
SAVES_PER_TIME_LIMIT = 4


class SbatchCommands:
    """This writes the sbatch commands of one run.

    Parameters
    ----------
    executor
        The run's executor, from whose base class the account and the partition come.
    max_minutes
        The config's cap on a time limit.
    """

    def __init__(self, executor: Any, max_minutes: int) -> None:
        self._executor = executor
        self._workflow = executor.workflow
        self._max_minutes = max_minutes
        # SLURM is asked about each account and partition only until it has answered.
        self._limits: dict[tuple[str, str], PartitionLimits] = {}
        self._account_options: dict[Hashable, str] = {}

    def request(self, batch: Batch, folder: Path) -> Request:
        """Return the sbatch command that runs a batch whose scripts are in `folder`."""
        first_job = batch.tasks[0].job
        validate_slurm_extra(first_job)
        cluster = cluster_name(first_job)
        settings = self._workflow.executor_settings
        minutes = batch.minutes(self._max_minutes)
        mem_mb = batch.mem_mb
        partition_option = self._executor.get_partition_arg(_resized(first_job, minutes, mem_mb))

        # A quality of service may allow more than its partition does.
        if not (first_job.resources.get("qos") or settings.qos):
            limits = self._partition_limits(partition_option, cluster)
            minutes = min(minutes, limits.minutes or minutes)
            mem_mb = min(mem_mb, limits.mem_mb or mem_mb)

        log = self.log_pattern(batch)
        log.parent.mkdir(parents=True, exist_ok=True)
        parameters = {
            "run_uuid": self._executor.run_uuid,
            "slurm_logfile": log,
            "comment_str": _describe(batch),
            "account": self._account_option(batch),
            "partition": partition_option,
            "workdir": self._workflow.workdir_init,
        }
        job = _resized(first_job, minutes, mem_mb)
        excluded_nodes = self._executor._failed_nodes  # These are the user's to list.
        sbatch = get_submit_command(job, parameters, settings, excluded_nodes)

        latency_wait = self._workflow.execution_settings.latency_wait
        arguments = [BATCH_SCRIPT, folder, len(batch.tasks), latency_wait, _save_seconds(minutes)]
        command = f"{sbatch}{set_gres_string(job)} {shlex.join(map(str, arguments))}"
        return Request(command, cluster, minutes, mem_mb)

    def log_pattern(self, batch: Batch) -> Path:
        """Return the path of SLURM's log, in which SLURM replaces %j with the job's number."""
        return self._executor.slurm_logdir / f"rule_{batch.tasks[0].job.name}" / "%j.log"

    def _partition_limits(self, partition_option: str, cluster: str) -> PartitionLimits:
        partition = (partition_option, cluster)
        if partition not in self._limits:
            limits = partition_limits(partition_option, cluster)
            if limits is None:
                return PartitionLimits(minutes=None, mem_mb=None)
            self._limits[partition] = limits
        return self._limits[partition]

    def _account_option(self, batch: Batch) -> str:
        if batch.placement not in self._account_options:
            options = self._executor.get_account_arg(batch.tasks[0].job)
            self._account_options[batch.placement] = next(options)
        return self._account_options[batch.placement]


def _resized(job: Any, minutes: int, mem_mb: int) -> SimpleNamespace:
    """Return a stand-in for a job, which asks for this time and memory."""
    resources = dict(job.resources.items()) | {"runtime": minutes, "mem_mb": mem_mb}
    return SimpleNamespace(
        name=job.name, threads=job.threads, resources=ResourceList(fromdict=resources)
    )


def cluster_name(job: Any) -> str:
    """Return the cluster that the job is sent to, which is empty for the default one."""
    resources = job.resources
    name = resources.get("cluster") or resources.get("clusters") or resources.get("slurm_cluster")
    return str(name or "")


def _describe(batch: Batch) -> str:
    """Return the comment that `squeue --format %k` shows for a batch."""
    first_job = batch.tasks[0].job
    if len(batch.tasks) > 1:
        return f"rule_{first_job.name}_and_{len(batch.tasks) - 1}_more"
    wildcards = get_job_wildcards(first_job)
    return f"rule_{first_job.name}_wildcards_{wildcards}" if wildcards else f"rule_{first_job.name}"


def _save_seconds(minutes: int) -> int:
    """Return how often a long job must save its progress, so that it does so within its limit."""
    if not minutes:
        return DEFAULT_SAVE_SECONDS
    return min(DEFAULT_SAVE_SECONDS, 60 * minutes // SAVES_PER_TIME_LIMIT)
