"""Stand in for the executor of Snakemake's SLURM plugin, and hand its jobs to the dispatcher."""

import queue
import shutil
import threading
import time
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from snakemake_executor_plugin_slurm import Executor
from snakemake_interface_common.exceptions import WorkflowError
from snakemake_interface_executor_plugins.executors.base import SubmittedJobInfo
from snakemake_interface_executor_plugins.registry import ExecutorPluginRegistry

from dgflow.jobs.job import Job
from dgflow.pipeline.plan import Plan
from dgflow.pipeline.slurm import output_cache
from dgflow.pipeline.slurm.batches import Batch, Task
from dgflow.pipeline.slurm.cluster import Cluster, SubmissionId, cancel_run
from dgflow.pipeline.slurm.dispatcher import Dispatcher, Request
from dgflow.pipeline.slurm.sbatch import SbatchCommands, cluster_name
from dgflow.pipeline.slurm.tasks import foreign_task, planned_task

SECONDS_BETWEEN_STEPS = 0.5
STOP_TIMEOUT_SECONDS = 1


def replace_slurm_executor(plan: Plan) -> None:
    """Make `--executor slurm` mean dgflow's executor, whichever profile asks for it."""
    SlurmExecutor.plan = plan
    ExecutorPluginRegistry().get_plugin("slurm").executor = SlurmExecutor


class SlurmExecutor(Executor):
    """This executor runs a plan's jobs through a `Dispatcher`, and is that dispatcher's client.

    Snakemake calls `run_jobs`, `cancel` and `shutdown` on its main thread. The dispatcher works on
    a second thread, which the base class starts in `_wait_thread`.
    """

    plan: ClassVar[Plan]

    def __init__(self, workflow: Any, logger: Any) -> None:
        self._new_tasks: queue.SimpleQueue[Task] = queue.SimpleQueue()
        self._is_stopping = threading.Event()
        self._dead_runs: set[str] = set()
        self._warnings_shown: set[str] = set()
        self._slurm_logs: dict[Task, Path] = {}
        self._has_jobs = False
        self._has_failed = False
        super().__init__(workflow, logger)
        self._cluster = Cluster(self.run_uuid)
        self._sbatch = SbatchCommands(self, self.plan.config.max_minutes)

    # Snakemake calls these.

    def run_jobs(self, jobs: Sequence[Any]) -> None:
        """Take on jobs whose inputs are ready."""
        for job in jobs:
            self._cancel_dead_run(job)
            planned = self._find_planned(job)
            if planned is None:
                self._new_tasks.put(foreign_task(job, self.format_job_exec(job)))
            elif output_cache.fetch(job, self.workflow):
                self.run_job_pre(job)
                self.report_job_success(SubmittedJobInfo(job))
            else:
                self._new_tasks.put(planned_task(job, planned, self.workflow))
        self._has_jobs = True

        # Snakemake would now hold back further jobs, because it counts each against `--jobs`. The
        # dispatcher counts submissions instead, and needs all the ready jobs to group them.
        scheduler = self.workflow.scheduler
        scheduler.resources["_nodes"] = self.workflow.nodes
        scheduler._open_jobs.release()

    def cancel(self) -> None:
        """Cancel all submissions at once, because the run was interrupted."""
        self._is_stopping.set()
        self._cluster.close()
        self.wait_thread.join(STOP_TIMEOUT_SECONDS)
        shutil.rmtree(self.tmpdir, ignore_errors=True)

    def shutdown(self) -> None:
        """Stop the second thread, and tidy up after the last job."""
        self._is_stopping.set()
        self._cluster.close()
        super().shutdown()

    def _wait_thread(self) -> None:
        try:
            self._dispatch()
        except Exception as error:
            if not self._is_stopping.is_set():
                self.workflow.scheduler.executor_error_callback(error)

    def _dispatch(self) -> None:
        """Keep the dispatcher going until the run ends."""
        poll_seconds = self.workflow.executor_settings.init_seconds_before_status_checks
        next_poll = time.monotonic() + poll_seconds
        while not self._is_stopping.wait(SECONDS_BETWEEN_STEPS):
            if not self._has_jobs:
                continue  # The base class starts this thread before `__init__` has finished.
            while not self._new_tasks.empty():
                self._dispatcher.add(self._new_tasks.get())
            self._withdraw_after_failure()
            self._dispatcher.submit(time.monotonic())
            if time.monotonic() >= next_poll:
                self._dispatcher.poll()
                next_poll = time.monotonic() + poll_seconds

    def _withdraw_after_failure(self) -> None:
        """Submit nothing more once a job has failed for good, unless `--keep-going` was given."""
        scheduler = self.workflow.scheduler
        if scheduler.keepgoing or not (self._has_failed or scheduler.failed):
            return
        for task in self._dispatcher.withdraw():
            with scheduler._lock:
                scheduler.running.remove(task.job)
            scheduler._open_jobs.release()

    @cached_property
    def _dispatcher(self) -> Dispatcher:
        return Dispatcher(self._cluster, self, Path(self.tmpdir), self.workflow.nodes)

    # The dispatcher calls these.

    def request(self, batch: Batch, folder: Path) -> Request:
        """Return the sbatch command that runs a batch whose scripts are in `folder`."""
        return self._sbatch.request(batch, folder)

    def on_submitted(self, batch: Batch, submission: SubmissionId) -> None:
        """Print a batch's jobs, and let Snakemake mark their outputs as incomplete."""
        log = self._sbatch.log_pattern(batch).with_stem(submission.number)
        for task in batch.tasks:
            self._slurm_logs[task] = log
            self.run_job_pre(task.job)
            task.job.register(external_jobid=f"{self.run_uuid}/{submission.number}")
            self.logger.info(
                f"Job {task.job.jobid} has been submitted with SLURM jobid {submission.number} "
                f"(log: {log})."
            )

    def on_success(self, task: Task) -> None:
        """Tell Snakemake that a job has finished."""
        try:
            output_cache.store(task.job, self.workflow)
        except (WorkflowError, OSError) as error:
            self.on_failure(task, f"its result could not be stored in the cache: {error}")
            return
        self.report_job_success(SubmittedJobInfo(task.job))

    def on_failure(self, task: Task, cause: str) -> None:
        """Tell Snakemake that a job has failed. It tries again if the job has retries left."""
        if task.job.attempt > task.job.restart_times:
            self._has_failed = True
        slurm_logs = [str(self._slurm_logs[task])] if task in self._slurm_logs else []
        message = f"{_name(task)} failed, because {cause}. "
        self.report_job_error(SubmittedJobInfo(task.job), message, aux_logs=slurm_logs)

    def on_resubmit(self, task: Task, cause: str) -> None:
        """Tell the user that a job goes on in another submission, without using up a retry."""
        self.logger.info(f"dgflow: {_name(task)} will be resubmitted, because {cause}.")

    def on_completed(self, batch: Batch) -> None:
        """Remove SLURM's log of a batch in which all jobs succeeded. Each has its own log."""
        if not self.workflow.executor_settings.keep_successful_logs:
            self._slurm_logs[batch.tasks[0]].unlink(missing_ok=True)

    def warn(self, message: str) -> None:
        """Show a message, unless it has been shown already."""
        if message not in self._warnings_shown:
            self._warnings_shown.add(message)
            self.logger.warning(f"dgflow: {message}")

    def _find_planned(self, job: Any) -> Job | None:
        """Return the plan's job for one of Snakemake's, unless the user has added it."""
        if job.is_group() or not job.output:
            return None
        return self.plan.jobs.by_output.get(str(job.output[0]))

    def _cancel_dead_run(self, job: Any) -> None:
        """Cancel the jobs of an earlier run that was making this job's output.

        That run is dead, or else it would still hold the project's lock. Its jobs have outlived it
        only if its watchdog died too, as when the login node is restarted.
        """
        members = job.jobs if job.is_group() else [job]
        for member in members:
            for external_id in self.workflow.persistence.external_jobids(member):
                run_name, _, _ = external_id.rpartition("/")
                if run_name and run_name not in {self.run_uuid, *self._dead_runs}:
                    self._dead_runs.add(run_name)
                    cancel_run(run_name, cluster_name(job))


def _name(task: Task) -> str:
    """Return the words for a task in a message."""
    job = task.job
    return f"The job for {job.output[0]}" if job.output else f"The job {job.name}"
