"""Fit dgflow's lock, signal handling and watchdog into Snakemake, in place of its own.

Snakemake's lock outlives a killed run, its SIGTERM handler can deadlock, and it never stops a local
job. It has no hooks for any of this, so this module uses its internals.
"""

import errno
from functools import partial
from pathlib import Path
from subprocess import DEVNULL
from typing import Any

import snakemake.workflow
from snakemake.exceptions import WorkflowError
from snakemake.scheduling.job_scheduler import JobScheduler
from snakemake.shell import shell

from dgflow.core import memo
from dgflow.core.errors import DgflowError
from dgflow.core.files import is_writable, require_writable
from dgflow.jobs.integrity import RESULTS
from dgflow.pipeline import stopping
from dgflow.pipeline.locking import STATE_FOLDER, ProjectLock
from dgflow.studies.shared.jobs import ReportPartial

PARTIAL_TARGETS = {"partial", ReportPartial.OUTPUTS[0]}
NO_ACCESS = (errno.EACCES, errno.EPERM, errno.EROFS)


class Supervisor:
    """Take charge of how a run begins and ends. Create this before the run is planned.

    Its argument is Snakemake's `workflow` object. In a job on a cluster, it does nothing.
    """

    def __init__(self, workflow: Any) -> None:
        self._workflow = workflow
        self._run_lock = ProjectLock("run")
        # A report on what has finished may be made beside a run, so it has a lock of its own.
        self._partial_lock = ProjectLock("partial")
        if not workflow.is_main_process:
            return

        self._watchdog = stopping.Watchdog(
            [lock.claim.path.absolute() for lock in (self._run_lock, self._partial_lock)]
        )
        stopping.stop_on_signals()
        JobScheduler.exit_gracefully = staticmethod(stopping.stop)
        _start_commands_in_group(self._watchdog.job_group)

        if self._run_lock.other_claims():
            memo.stop_writing()
        if not is_writable(STATE_FOLDER):
            _keep_state_in(workflow.snakemake_tmp_dir / "persistence")

        # The lock is taken only when Snakemake calls `execute` to run jobs, because options such
        # as `--summary` and `--dag` read the Snakefile too, and need no lock.
        self._snakemake_execute = workflow.execute
        workflow.execute = self._execute

    def may_tidy(self) -> bool:
        """Return whether this run may remove outdated files.

        A partial report beside a run must not, because a file that the other run is still writing
        looks outdated.
        """
        return not self._run_lock.other_claims()

    def _execute(self, **arguments: Any) -> Any:
        """Lock the project, and let Snakemake run the jobs."""
        if not arguments["executor_plugin"].common_settings.local_exec:
            # On `SystemExit`, the scheduler cancels the jobs that it has submitted.
            JobScheduler.schedule = stopping.cleanup_on_stop()(JobScheduler.schedule)

        settings = self._workflow.execution_settings
        try:
            if not self._workflow.output_settings.dryrun:
                require_writable(Path(), STATE_FOLDER, RESULTS)
                if settings.lock:
                    self._choose_lock().acquire()
            settings.lock = False
            return self._snakemake_execute(**arguments)
        except DgflowError as error:
            raise WorkflowError(f"dgflow: {error}") from None
        except OSError as error:
            if error.errno not in NO_ACCESS or not error.filename:
                raise
            raise WorkflowError(f"dgflow: {error.filename}: {error.strerror}.") from None

    def _choose_lock(self) -> ProjectLock:
        targets = set(self._workflow.dag_settings.targets)
        is_partial_report = bool(targets) and targets <= PARTIAL_TARGETS
        return self._partial_lock if is_partial_report else self._run_lock


def _start_commands_in_group(process_group: int) -> None:
    """Make Snakemake start local jobs, and conda, in this process group."""
    shell._process_args["process_group"] = process_group
    shell.check_output = partial(shell.check_output, process_group=process_group, stdin=DEVNULL)


def _keep_state_in(folder: Path) -> None:
    """Give Snakemake another folder for `.snakemake`, which it writes to even in a dry run."""
    persistence_class = snakemake.workflow.FilePersistence

    def make_persistence(**arguments: Any) -> Any:
        return persistence_class(**arguments | {"path": folder})

    snakemake.workflow.FilePersistence = make_persistence
