"""What each job's process is told."""

from pathlib import Path

from dgflow.core.typed_json import encode
from dgflow.jobs.context import JobRequest
from dgflow.jobs.freshness import Freshness
from dgflow.jobs.index import IndexFiles
from dgflow.jobs.job import Job
from dgflow.pipeline.plan import Plan
from dgflow.pipeline.upgrade import earlier_key


def request_for(job: Job, plan: Plan, freshness: Freshness) -> JobRequest:
    return JobRequest(
        f"{type(job.spec).__module__}:{type(job.spec).__name__}",
        encode(job.spec),
        job.names,
        job.planned_key,
        list(map(Path, job.outputs)),
        {name: [Path(each.output) for each in jobs] for name, jobs in job.inputs.items()},
        sorted(Path(resolver.output) for resolver in job.resolvers),
        [request_for(part, plan, freshness) for part in job.parts],
        {
            name: [request_for(j, plan, freshness) for j in own]
            for name, own in job.on_demand.items()
        },
        earlier_key(plan, freshness, job),
        job.precision,
        _modules_of(job),
    )


def _modules_of(job: Job) -> tuple[str, ...]:
    if not hasattr(job.spec, "RUN"):  # It is a part of another.
        return ()
    modules = ["dgflow.jobs.runner", *job.spec.libraries, job.spec.RUN.partition(":")[0]]
    if job.spec.KIND == "model":
        modules += sorted({name for weights in job.resolvers for name in weights.spec.libraries})
    # pyarrow imports pandas as soon as it meets an array.
    return (*modules, *([] if isinstance(job.spec, IndexFiles) and not job.parts else ["pandas"]))
