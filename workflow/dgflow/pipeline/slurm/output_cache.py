"""Use Snakemake's `--cache` from the login node, since Snakemake does not run on the others."""

from pathlib import Path
from typing import Any

from snakemake.io import wait_for_files


def fetch(job: Any, workflow: Any) -> bool:
    """Take a job's result from the cache, and return whether it was there."""
    if not _is_cached(job, workflow) or not workflow.async_run(job.rule.cache.exists(job)):
        return False
    workflow.async_run(job.prepare())
    workflow.async_run(job.rule.cache.fetch(job))
    return True


def store(job: Any, workflow: Any) -> None:
    """Move a finished job's result into the cache, and leave a link in its place."""
    if _is_cached(job, workflow) and not Path(job.output[0]).is_symlink():
        workflow.async_run(wait_for_files(job.output, workflow.execution_settings.latency_wait))
        workflow.async_run(job.rule.cache.store(job))


def _is_cached(job: Any, workflow: Any) -> bool:
    """Return whether `--cache` was given, and covers the job's rule."""
    if workflow.workflow_settings.cache is None or job.is_group():
        return False
    return bool(job.rule.cache and job.rule.cache.output)
