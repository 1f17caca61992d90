"""Turn one of Snakemake's jobs into a task, whose script needs no Snakemake and no config.

The script holds the job's whole request, as it was planned. Editing the config later therefore
cannot affect it, and it starts without planning or looking at the data.
"""

import shlex
import time
from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import Any

from snakemake.common.tbdstring import TBDString
from snakemake.deployment.conda import Conda
from snakemake.settings.types import DeploymentMethod

from dgflow.jobs.client import RUN_VARIABLE
from dgflow.jobs.job import Cost, Job
from dgflow.jobs.resuming import resume_path, second_stage_path
from dgflow.pipeline.slurm.batches import FULL_BATCH_SECONDS, Task

STARTUP_SECONDS = 2
"""Starting Python and importing a job's libraries adds about this much to its time."""
GPU_STARTUP_SECONDS = 8
"""A job on a GPU also imports torch and starts CUDA."""
ASSUMED_GPU_SPEEDUP = 20
"""This guess, relative to one core, decides only which GPU jobs share a submission."""

# A batch asks for enough memory and time for all of its tasks. Disk space is never asked for.
RESOURCES_THAT_MAY_DIFFER = (
    "mem",
    "mem_mb",
    "mem_mib",
    "runtime",
    "disk",
    "disk_mb",
    "disk_mib",
    "tmpdir",
)


def planned_task(job: Any, planned: Job, workflow: Any) -> Task:
    """Return the task for Snakemake's `job`, which stands for `planned` in dgflow's plan."""
    seconds = expected_seconds(planned.cost, on_gpu=bool(job.resources.get("gpu_shares")))
    return _task(job, _script(job, workflow), seconds, _progress_files(planned))


def expected_seconds(cost: Cost, on_gpu: bool) -> float:
    """Return the time that a job is expected to take on a compute node."""
    if on_gpu:
        return GPU_STARTUP_SECONDS + cost.seconds / ASSUMED_GPU_SPEEDUP
    return STARTUP_SECONDS + cost.seconds


def foreign_task(job: Any, snakemake_command: str) -> Task:
    """Return the task for a rule or a group that the user has added, which Snakemake runs."""
    return _task(job, snakemake_command, FULL_BATCH_SECONDS, progress_files=())


def _task(job: Any, script: str, seconds: float, progress_files: tuple[Path, ...]) -> Task:
    # Without this variable a job runs by itself, and not in a fork that only a local run has.
    return Task(
        job=job,
        script=f"unset {RUN_VARIABLE}\n{script}\n",
        placement=_placement(job),
        mem_mb=job.resources.get("mem_mb", 0),
        minutes=job.resources.get("runtime", 0),
        seconds=seconds,
        priority=job.priority,
        progress_files=progress_files,
        ready_time=time.monotonic(),
    )


def _placement(job: Any) -> Hashable:
    """Return what must be equal among the jobs of one submission."""
    resources = {
        (name, value)
        for name, value in job.resources.items()
        if value and name not in RESOURCES_THAT_MAY_DIFFER
    }
    return job.threads, frozenset(resources)


def _progress_files(planned: Job) -> tuple[Path, ...]:
    """Return the job's resume files, and the files of the smaller jobs that it runs itself."""
    files = _resume_files(planned)
    files += [Path(part.output) for part in planned.parts]
    for optional_jobs in planned.on_demand.values():
        for optional_job in optional_jobs:
            files += [Path(optional_job.output), *_resume_files(optional_job)]
    return tuple(files)


def _resume_files(planned: Job) -> list[Path]:
    resume_file = resume_path(Path(planned.output))
    return [resume_file, second_stage_path(resume_file)]


def _script(job: Any, workflow: Any) -> str:
    """Return the commands that prepare a job's files and environment, and then run it."""
    folders = sorted({str(Path(file).parent) for file in (*job.output, *job.log)})
    lines = [
        f"cd {shlex.quote(str(Path.cwd()))} || exit",
        f"wait_for {_quote_all(job.input)}",  # run_batch.sh defines this command.
        f"rm -f {_quote_all([*job.output, *job.log])}",
        f"mkdir -p {_quote_all(folders)}",
    ]

    tmpdir = job.resources.get("tmpdir")
    if tmpdir and not isinstance(tmpdir, TBDString):
        lines.append(f"export TMPDIR={shlex.quote(tmpdir)}; mkdir -p {shlex.quote(tmpdir)}")
    precommand = workflow.remote_execution_settings.precommand
    if precommand:
        lines.append(f"{precommand} || exit")

    command = job.shellcmd
    if DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method:
        environment = job.conda_env.address
        lines.append("unset PYTHONPATH")
        command = Conda(prefix_path=workflow.conda_base_path).shellcmd(environment, command)
    return "\n".join([*lines, command])


def _quote_all(paths: Iterable[object]) -> str:
    return shlex.join(str(path) for path in paths)
