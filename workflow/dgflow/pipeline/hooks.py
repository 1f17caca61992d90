"""Tidy `results/` before a run's first job and after its last, and print the run's summary."""

import os
import sys
import time
import uuid
from pathlib import Path
from typing import Any

from snakemake.exceptions import WorkflowError

from dgflow.core.names import join_names, terminal_safe
from dgflow.jobs.client import RUN_VARIABLE
from dgflow.jobs.freshness import Freshness
from dgflow.jobs.integrity import is_altered
from dgflow.pipeline import tidying
from dgflow.pipeline.binding import Pipeline, Wildcards
from dgflow.pipeline.changes import changed_inputs
from dgflow.pipeline.forecast import forecast
from dgflow.studies.shared.jobs import WriteReport

TIDY_OUTPUT = "results/.tidied"
SNAKEMAKE_DEFAULT_RATE = (100, 1)
"""Snakemake starts at most 100 jobs in 1 second, unless it is told otherwise."""


class Hooks:
    """The Snakefile's `onstart`, `onsuccess` and `onerror` call these methods.

    Parameters
    ----------
    workflow
        Snakemake's `workflow` object.
    pipeline
        The planned run.
    """

    def __init__(self, workflow: Any, pipeline: Pipeline) -> None:
        self._workflow = workflow
        self._pipeline = pipeline
        self._plan = pipeline.plan
        self._start_time = time.time()

    def tidy_if_needed(self, wildcards: Wildcards) -> list[str]:
        """Return the output of the rule `tidy` if there are outdated files to remove.

        `start` removes them, but Snakemake calls it only if the run has at least one job.
        """
        has_partial_report = tidying.PARTIAL_REPORT.exists()
        if has_partial_report or tidying.outdated_documents(self._plan, self._pipeline.freshness):
            self._pipeline.force([TIDY_OUTPUT])
            return [TIDY_OUTPUT]
        return []

    def start(self) -> None:
        """Prepare a real run, just before its first job."""
        drop_default_rate_limiter(self._workflow)

        planned_jobs = self._plan.jobs.by_output
        outputs = [str(job.output[0]) for job in self._workflow.dag.needrun_jobs() if job.output]
        jobs = [planned_jobs[output] for output in outputs if output in planned_jobs]
        forecast.expect(jobs)

        os.environ[RUN_VARIABLE] = f"{os.getpid()} {uuid.uuid4().hex}"

        tidying.remove_outdated_documents(self._plan, self._pipeline.freshness)
        tidying.remove_partial_report()
        exports = [job for job in jobs if job.spec.KIND in tidying.EXPORT_KINDS]
        tidying.set_aside_altered(Path(job.output) for job in exports)

        warnings = [warning for unit in self._plan.units for warning in unit.warnings]
        for warning in dict.fromkeys(warnings):
            print(f"dgflow: warning: {warning}", file=sys.stderr, flush=True)

    def finish(self) -> None:
        """Remove what the run has made outdated, and print its summary or its warnings."""
        self._require_unchanged_inputs()
        freshness = Freshness()  # The run has changed the results.
        tidying.remove_outdated_documents(self._plan, freshness)

        report, summary = map(Path, WriteReport.OUTPUTS)
        if summary.exists() and summary.stat().st_mtime >= self._start_time:
            tidying.remove_partial_report()
            print(f"\n{summary.read_text(encoding='utf-8')}Report: {report}", flush=True)
        else:
            for dataset, warnings in self._plan.data_warnings.items():
                for warning in warnings:
                    print(f"dgflow: warning: dataset '{dataset}': {warning}", file=sys.stderr)

        for job in tidying.outdated_exports(self._plan, freshness):
            remedy = f"`dgflow run {job.output}`" if job.spec.ONLY_IN else "A full run"
            state = "damaged or edited" if is_altered(Path(job.output)) else "outdated"
            print(f"dgflow: {job.output} is {state}. {remedy} will make it again.", file=sys.stderr)

    def name_requested_files(self) -> None:
        """Say where the files are that a run was asked for, unless it ends with the summary."""
        files = []
        for target in sorted(self._workflow.dag_settings.targets):
            if target in self._plan.targets:
                files += self._plan.targets[target]
            elif target in self._plan.jobs.by_output:
                files.append(target)
        if files and WriteReport.OUTPUTS[0] not in files:
            print(f"Ready: {terminal_safe(join_names(files, most=4))}", flush=True)

    def _require_unchanged_inputs(self) -> None:
        """Fail the run, and leave no report, if its results are of data or code that has gone."""
        changed = changed_inputs(self._plan)
        if changed:
            tidying.remove_all_documents(self._plan)
            raise WorkflowError(
                f"dgflow: {join_names(changed)} changed during this run. The run's tables, "
                "figures and report were removed, and its models may be outdated. Run again; only "
                "the work that depends on the change is repeated."
            )


def drop_default_rate_limiter(workflow: Any) -> None:
    """Remove Snakemake's limit on job starts, unless the user has set one.

    The limiter leaves one more timer running for each finished job, until a long sweep spends a
    whole core on them. No flag or profile turns it off, and its default rate is never reached.
    """
    rate = workflow.scheduling_settings.max_jobs_per_timespan
    if rate and (rate.max_jobs, rate.timespan) == SNAKEMAKE_DEFAULT_RATE:
        workflow.scheduler.job_rate_limiter = None
