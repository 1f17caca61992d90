"""Plans the models to take away: the recommended candidate's, and any other's on request."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from dgflow.core.names import slug
from dgflow.experiments.unit import MethodSpec
from dgflow.jobs.job import Cost, Job, Names, Spec
from dgflow.networks.jobs import FineTune, Training
from dgflow.studies.compare.jobs import (
    FINETUNED,
    LINEAR,
    ExportCandidate,
    ExportRecommended,
    candidate_key,
)
from dgflow.studies.compare.methods import EVERY_DOMAIN, ComparePlan, MethodPlanner

ByName = dict[str, list[Job]]


def plan_models(units: Sequence[ComparePlan], margin: float) -> None:
    first, every = units[0], ByName()
    table = first.inputs.datasets[first.names.dataset].runtime().reading.table
    for unit in units:
        described, by_method = unit.describe(), _runs_by_method(unit)
        for row in (row for row in unit.methods if not row.lacks_sources):
            refits = {candidate_key(unit.names.backbone, row.algorithm): _refits(unit, row)}
            spec = ExportCandidate([replace(described, methods=[row])], margin, table)
            runs = {unit.names.backbone: by_method[row.algorithm]}
            _add(unit, spec, unit.names, runs, refits, method=_file_name(row.algorithm))
            every |= refits
    # Which is refitted is known only once the runs are done, so the job is ready for any.
    choice = ExportRecommended([unit.describe() for unit in units], margin, table)
    runs = {unit.names.backbone: unit.runs for unit in units}
    first.reported.append(_add(first, choice, replace(first.names, backbone=""), runs, every))


def _runs_by_method(unit: ComparePlan) -> dict[str, list[Job]]:
    found, is_both = defaultdict(list), unit.experiment.finetune == "both"
    for job in unit.runs:
        name = job.spec.algorithm.name if isinstance(job.spec, Training) else LINEAR
        found[name + FINETUNED * (is_both and isinstance(job.spec, FineTune))].append(job)
    return found


def _refits(unit: ComparePlan, row: MethodSpec) -> list[Job]:
    folder = "/".join([*map(slug, vars(unit.names).values()), _file_name(row.algorithm)])
    method = MethodPlanner(unit, row)
    work = method.work(EVERY_DOMAIN, unit.experiment.seeds[0])
    return [
        Job(
            spec,
            unit.names,
            [f"results/refits/{folder}/{number}.npz"],
            inputs,
            cost,
            precision=method.precision,
        )
        for number, (spec, inputs, cost) in enumerate(work)
    ]


def _file_name(method: str) -> str:
    return "+".join(map(slug, method.split("+")))


def _add(
    unit: ComparePlan, spec: Spec, names: Names, runs: ByName, refits: ByName, **wildcards: Any
) -> Job:
    inputs = {f"runs/{backbone}": jobs for backbone, jobs in runs.items()}
    for first, *_ in refits.values():
        for role, jobs in first.inputs.items():
            inputs[role] = list(dict.fromkeys([*inputs.get(role, ()), *jobs]))
    costs = [[job.cost for job in jobs] for jobs in refits.values()]
    has_backbone = any(map(unit.inputs.weights, runs))
    # The linear model may win, and a GPU does not speed it.
    with_gpu = max(sum(each.gpu_minutes or each.minutes for each in own) for own in costs)
    cost = Cost(
        max(8000 * has_backbone, *(own[0].mem_mb for own in costs)),
        max(sum(each.minutes for each in own) for own in costs),
        with_gpu if any(own[0].gpu_minutes for own in costs) else None,
        all(own[0].can_share_gpu for own in costs if own[0].gpu_minutes),
        2 + fmean(sum(each.seconds for each in own) for own in costs),
        50 * has_backbone + fmean(sum(each.disk_mb for each in own) for own in costs),
    )
    return unit.jobs.add(spec, names, inputs, cost=cost, on_demand=refits, **wildcards)
