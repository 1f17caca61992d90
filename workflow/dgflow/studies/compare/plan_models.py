"""Plans the export of the recommended candidate's model, and of any other's on request.

A model is refitted on every domain before it is exported. Which candidate is recommended is known
only when the runs are done, so the export is given every candidate's refit as a job "on demand",
and it runs the one that it needs itself.
"""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from dgflow.core.names import slug
from dgflow.evaluation.metrics import METRICS
from dgflow.jobs.combining import inputs_of, total_cost
from dgflow.jobs.job import Cost, Job, Names
from dgflow.methods.base import Method, PlannedMethod
from dgflow.studies.compare.jobs import ExportCandidate, ExportRecommended, candidate_key
from dgflow.studies.compare.splits import ComparePlan, refit_split

JobsByName = dict[str, list[Job]]

EXPORT_SECONDS = 2
BACKBONE_MEMORY_MB = 8000
BACKBONE_DISK_MB = 50


def plan_models(
    units: Sequence[ComparePlan], planned: Sequence[PlannedMethod], margin: float, alpha: float
) -> None:
    """Add the exports of one experiment on one dataset. `units` has a unit for each backbone."""
    first_unit = units[0]
    dataset = first_unit.inputs.datasets[first_unit.names.dataset]
    table = dataset.runtime().reading.table
    label_type = first_unit.inputs.contents(first_unit.names.dataset).survey.label_type

    all_refits: JobsByName = {}
    for unit in units:
        backbone = unit.names.backbone
        description = unit.describe()
        for method, jobs in planned:
            if method.unit is not unit:
                continue
            alone = replace(description, methods=[method.spec()])
            spec = ExportCandidate([alone], margin, table, label_type=label_type)
            runs = {backbone: unit.runs_by_method[method.name]}
            refit_jobs = jobs[refit_split(unit), unit.experiment.seeds[0]]
            refits = {candidate_key(backbone, method.name): refit_jobs}
            _add_export(unit, spec, unit.names, runs, refits, method=_file_name(method))
            all_refits |= refits

    spec = ExportRecommended([unit.describe() for unit in units], margin, table, alpha, label_type)
    # These are copies, because the runs of ablations are added to the units afterwards.
    runs = {unit.names.backbone: list(unit.runs) for unit in units}
    names = replace(first_unit.names, backbone="")
    first_unit.reported_models.append(_add_export(first_unit, spec, names, runs, all_refits))


def plan_refits(unit: ComparePlan, method: Method) -> list[Job]:
    """Return the jobs that fit a method on every domain, with the experiment's first seed."""
    names = unit.names
    folder = f"{slug(names.experiment)}/{slug(names.dataset)}/{slug(names.backbone)}"
    jobs = []
    for number, run in enumerate(method.plan_runs(refit_split(unit), unit.experiment.seeds[0])):
        output = f"results/refits/{folder}/{_file_name(method)}/{number}.npz"
        job = Job(run.spec, names, [output], run.inputs, run.cost)
        jobs.append(replace(job, on_demand=run.on_demand, precision=run.precision))
    return jobs


def _file_name(method: Method) -> str:
    return "+".join(slug(part) for part in method.name.split("+"))


def _add_export(
    unit: ComparePlan,
    spec: ExportCandidate,
    names: Names,
    runs_by_backbone: JobsByName,
    refits: JobsByName,
    **wildcards: Any,
) -> Job:
    """Add an export, whose inputs are the runs that it chooses by and all that its refits read."""
    inputs = inputs_of([job for jobs in refits.values() for job in jobs])
    has_backbone = any(unit.inputs.weights(backbone) for backbone in runs_by_backbone)
    inputs |= {f"runs/{backbone}": jobs for backbone, jobs in runs_by_backbone.items()}
    # The manifests serve to test against guessing, to aim labels at a metric, and to scale it.
    metric = METRICS[unit.experiment.metric]
    if isinstance(spec, ExportRecommended) or metric.adjusts_models or metric.is_in_label_units:
        manifests = unit.inputs.manifests(names.dataset)
        inputs["manifests"] = list(dict.fromkeys([manifests, *inputs.get("manifests", [])]))
    cost = _export_cost([total_cost(jobs) for jobs in refits.values()], has_backbone)
    return unit.jobs.add(spec, names, inputs, cost=cost, on_demand=refits, **wildcards)


def _export_cost(refit_costs: Sequence[Cost], has_backbone: bool) -> Cost:
    """Reserve resources for the costliest refit, and estimate time and disk from the mean."""
    gpu_costs = [cost for cost in refit_costs if cost.gpu_minutes]
    gpu_minutes = None
    if gpu_costs:
        # A method that a GPU does not speed up may be the one that is recommended.
        gpu_minutes = max(cost.gpu_minutes or cost.minutes for cost in refit_costs)
    mem_mb = max(cost.mem_mb for cost in refit_costs)
    disk_mb = fmean(cost.disk_mb for cost in refit_costs)
    if has_backbone:
        mem_mb = max(mem_mb, BACKBONE_MEMORY_MB)
        disk_mb += BACKBONE_DISK_MB
    return Cost(
        mem_mb=mem_mb,
        minutes=max(cost.minutes for cost in refit_costs),
        gpu_minutes=gpu_minutes,
        can_share_gpu=all(cost.can_share_gpu for cost in gpu_costs),
        seconds=EXPORT_SECONDS + fmean(cost.seconds for cost in refit_costs),
        disk_mb=disk_mb,
    )
