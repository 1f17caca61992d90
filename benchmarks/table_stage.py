"""Run one stage of preparing a table, and print the CPU time that it took and the rows it saw.

Usage: python table_stage.py STAGE WARM_UP_PROJECT

The suite `tables` starts this in a project that has a `data.csv`, once for each stage, so that the
process's peak memory is that stage's. The stage first runs untimed on a small project, which keeps
all imports out of the time.
"""

import json
import sys
import time
from collections.abc import Callable
from contextlib import chdir

Stage = Callable[[], int]
"""This function does the timed work, and returns the number of rows that it has handled."""


def prepare_pandas() -> Stage:
    """Return the stage that only parses the file, with pandas at its defaults."""
    import pandas as pd

    return lambda: len(pd.read_csv("data.csv"))


def prepare_checks() -> Stage:
    """Return the stage that reads the table and runs every check on it, as planning does."""
    from dgflow.inputs.survey import cached_survey
    from dgflow.pipeline.config import load_config

    dataset = load_config().datasets["data"].runtime()

    def read_and_check() -> int:
        assert dataset.path
        survey = cached_survey("data", dataset.path, dataset.reading)
        return sum(domain.size for domain in survey.domains.values())

    return read_and_check


def prepare_manifests() -> Stage:
    """Return the stage that runs the job which writes the manifests. It must follow the checks."""
    from dgflow.inputs.jobs import ListDomains, Manifest
    from dgflow.jobs.context import JobContext, JobRequest
    from dgflow.pipeline.config import load_config
    from dgflow.pipeline.plan import build_plan

    plan = build_plan(load_config())
    (job,) = plan.jobs.of(ListDomains)
    request = JobRequest.from_job(job)

    def write_manifests() -> int:
        JobContext(request, plan.runtime, threads=1).run()
        return sum(Manifest.read(part.outputs[0]).rows for part in request.parts)

    return write_manifests


STAGES = {"pandas": prepare_pandas, "checks": prepare_checks, "manifests": prepare_manifests}


def main(stage_name: str, warm_up_project: str) -> None:
    """Run the stage on the small project, and then time it on the current one."""
    prepare = STAGES[stage_name]
    with chdir(warm_up_project):
        prepare()()

    stage = prepare()
    start = time.process_time()
    n_rows = stage()
    print(json.dumps({"cpu_seconds": time.process_time() - start, "n_rows": n_rows}))


if __name__ == "__main__":
    main(*sys.argv[1:])
