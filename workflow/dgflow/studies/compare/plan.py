from itertools import product

from dgflow.core.errors import config_error, suggest
from dgflow.core.names import loose, slug
from dgflow.jobs.job import require_few
from dgflow.studies.compare.jobs import FINETUNED, LINEAR
from dgflow.studies.compare.methods import ComparePlan, MethodPlanner
from dgflow.studies.compare.plan_models import plan_models
from dgflow.studies.compare.settings import CompareExperiment, CompareSettings
from dgflow.studies.compare.splits import splits_of
from dgflow.studies.networks.algorithms import Algorithms, Recipe
from dgflow.studies.networks.jobs import Training
from dgflow.studies.networks.plan import wildcards_of
from dgflow.studies.shared.jobs import Row
from dgflow.studies.shared.study import Study


def plan(cell: ComparePlan) -> None:
    experiment, full = cell.experiment, CompareSettings()
    cell.splits = splits_of(cell)
    tested = {domain for split in cell.splits.values() for domain in split.test}
    cell.held_out = [domain for domain in cell.domains if domain in tested]
    _check_metric(cell)
    require_few(len(cell.splits) * len(experiment.seeds) * len(experiment.methods))
    cell.reduce("seeds", len(experiment.seeds), STUDY.default_seeds)

    algorithms = _algorithms(cell)
    if LINEAR in map(loose, experiment.methods):
        cell.rows.append(Row(LINEAR, "", -1))
    if algorithms:
        cell.reduce("steps", experiment.steps, full.steps)
        cell.reduce("trials", experiment.trials, full.trials)
    has_one_source = all(len(split.sources(cell.domains)) == 1 for split in cell.splits.values())
    for suffix, each in product(("", FINETUNED)[: 1 + (experiment.finetune == "both")], algorithms):
        if experiment.finetune == "both" and not suffix and each.says("FINETUNE_ONLY"):
            continue
        lacks_sources = has_one_source and each.compares_domains
        cell.rows.append(Row(each.name + suffix, min(each.batches), each.rank, lacks_sources))
    for row in cell.rows:
        _add_runs(cell, row)
    if all(row.lacks_sources or row.algorithm == LINEAR for row in cell.rows):
        cell.traits.discard("networks")
    _check_candidates(cell)


def _algorithms(cell: ComparePlan) -> list[Recipe]:
    algorithms, key = Algorithms(cell.own_algorithms), f"{cell.key}.methods"
    if own := algorithms.known.get(LINEAR):
        raise config_error(f"algorithms.{own.name}", "the name is taken by the linear model.")
    for name in cell.experiment.methods:
        if "+" not in name and loose(name) not in (LINEAR, *algorithms.known):
            choices = [LINEAR, *(known.name for known in algorithms.known.values())]
            raise config_error(key, f"unknown method '{name}'. {suggest(name, choices)}")
    found = {algorithms.find(key, n) for n in cell.experiment.methods if loose(n) != LINEAR}
    return sorted(found, key=lambda algorithm: algorithm.rank)


def _add_runs(cell: ComparePlan, row: Row) -> None:
    method = MethodPlanner(cell, row)
    rounds = () if row.lacks_sources else product(cell.splits.items(), cell.experiment.seeds)
    for (name, split), seed in rounds:
        for spec, inputs, cost in method.work(split, seed):
            wildcards = wildcards_of(spec) if isinstance(spec, Training) else {"seed": seed}
            cell.add_run(
                spec,
                inputs,
                cost,
                precision=method.precision,
                **wildcards | {"held_out": slug(name)},
            )


def _check_metric(cell: ComparePlan) -> None:
    known = cell.inputs.contents(cell.names.dataset).survey.domains
    has_one_class = known and all(len(known[domain].counts) == 1 for domain in cell.held_out)
    if cell.experiment.metric == "auroc" and has_one_class:
        fault = f"auroc needs two classes, and each test domain of '{cell.names.dataset}' has one."
        raise config_error(f"{cell.key}.metric", fault)


def _check_candidates(cell: ComparePlan) -> None:
    alone = "needs several source domains, and these splits have one."
    rows, baseline = {loose(row.algorithm): row for row in cell.rows}, cell.experiment.baseline
    if not cell.runs:
        raise config_error(f"{cell.key}.methods", f"{cell.rows[0].algorithm} {alone}")
    if baseline and loose(baseline) not in rows:
        advice = suggest(baseline, (row.algorithm for row in cell.rows))
        raise config_error(f"{cell.key}.baseline", f"'{baseline}' is not in `methods`. {advice}")
    if baseline and rows[loose(baseline)].lacks_sources:
        raise config_error(f"{cell.key}.baseline", f"{baseline} {alone}")


STUDY: Study = Study(
    "Comparison", CompareSettings, CompareExperiment, 5, plan, "splits: auto", plan_models
)
