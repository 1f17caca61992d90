"""What each job's process is told."""

from pathlib import Path

from dgflow.core.typed_json import encode
from dgflow.jobs.freshness import Freshness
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
    )
