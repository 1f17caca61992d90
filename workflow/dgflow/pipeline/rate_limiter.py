"""The one place where dgflow changes Snakemake from within, for want of a setting.

Snakemake's limiter of job starts leaves one more timer ticking for each finished job, until a long
sweep spends a core on them. No flag or profile turns it off, and its default is never reached.
"""

from typing import Any

DEFAULT_RATE = (100, 1)


def drop_default_rate_limiter(workflow: Any) -> None:
    rate = workflow.scheduling_settings.max_jobs_per_timespan
    if rate and (rate.max_jobs, rate.timespan) == DEFAULT_RATE:
        workflow.scheduler.job_rate_limiter = None
