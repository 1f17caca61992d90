"""What each job's process is told."""

from pathlib import Path

from dgflow.core.typed_json import encode
from dgflow.jobs.freshness import Freshness
from dgflow.jobs.index import IndexFiles
from dgflow.jobs.job import Job
from dgflow.jobs.task import Order
from dgflow.pipeline.plan import Plan
from dgflow.pipeline.upgrade import earlier_key


def order_of(job: Job, plan: Plan, freshness: Freshness) -> Order:
    return Order(
        f"{type(job.spec).__module__}:{type(job.spec).__name__}",
        encode(job.spec),
        job.names,
        job.planned_key,
        list(map(Path, job.outputs)),
        {name: [Path(each.output) for each in jobs] for name, jobs in job.inputs.items()},
        sorted(Path(resolver.output) for resolver in job.resolvers),
        [order_of(part, plan, freshness) for part in job.parts],
        {name: [order_of(j, plan, freshness) for j in own] for name, own in job.on_demand.items()},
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
