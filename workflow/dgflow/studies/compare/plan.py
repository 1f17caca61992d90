from itertools import product

from dgflow.core.errors import config_error, suggest
from dgflow.core.names import loose, slug
from dgflow.experiments.unit import MethodSpec
from dgflow.jobs.job import require_few
from dgflow.networks.algorithms import Algorithms, AlgorithmSpec
from dgflow.networks.jobs import Training
from dgflow.networks.plan import wildcards_of
from dgflow.studies.compare.jobs import FINETUNED, LINEAR
from dgflow.studies.compare.methods import ComparePlan, MethodPlanner
from dgflow.studies.compare.settings import CompareSettings
from dgflow.studies.compare.splits import splits_of

DEFAULT_SEEDS = 5


def plan(unit: ComparePlan) -> None:
    experiment, full = unit.experiment, CompareSettings()
    unit.splits = splits_of(unit)
    tested = {domain for split in unit.splits.values() for domain in split.test}
    unit.held_out = [domain for domain in unit.domains if domain in tested]
    _check_metric(unit)
    require_few(len(unit.splits) * len(experiment.seeds) * len(experiment.methods))
    unit.reduce("seeds", len(experiment.seeds), DEFAULT_SEEDS)

    algorithms = _algorithms(unit)
    if LINEAR in map(loose, experiment.methods):
        unit.methods.append(MethodSpec(LINEAR, "", -1))
    if algorithms:
        unit.reduce("steps", experiment.steps, full.steps)
        unit.reduce("trials", experiment.trials, full.trials)
    has_one_source = all(len(split.sources(unit.domains)) == 1 for split in unit.splits.values())
    for suffix, each in product(("", FINETUNED)[: 1 + (experiment.finetune == "both")], algorithms):
        if experiment.finetune == "both" and not suffix and each.says("FINETUNE_ONLY"):
            continue
        lacks_sources = has_one_source and each.compares_domains
        unit.methods.append(
            MethodSpec(each.name + suffix, min(each.batches), each.rank, lacks_sources)
        )
    for row in unit.methods:
        _add_runs(unit, row)
    if all(row.lacks_sources or row.algorithm == LINEAR for row in unit.methods):
        unit.traits.discard("networks")
    _check_candidates(unit)


def _algorithms(unit: ComparePlan) -> list[AlgorithmSpec]:
    algorithms, key = Algorithms(unit.own_algorithms), f"{unit.key}.methods"
    if own := algorithms.known.get(LINEAR):
        raise config_error(f"algorithms.{own.name}", "the name is taken by the linear model.")
    for name in unit.experiment.methods:
        if "+" not in name and loose(name) not in (LINEAR, *algorithms.known):
            choices = [LINEAR, *(known.name for known in algorithms.known.values())]
            raise config_error(key, f"unknown method '{name}'. {suggest(name, choices)}")
    found = {algorithms.find(key, n) for n in unit.experiment.methods if loose(n) != LINEAR}
    return sorted(found, key=lambda algorithm: algorithm.rank)


def _add_runs(unit: ComparePlan, row: MethodSpec) -> None:
    method = MethodPlanner(unit, row)
    rounds = () if row.lacks_sources else product(unit.splits.items(), unit.experiment.seeds)
    for (name, split), seed in rounds:
        for spec, inputs, cost in method.work(split, seed):
            wildcards = wildcards_of(spec) if isinstance(spec, Training) else {"seed": seed}
            unit.add_run(
                spec,
                inputs,
                cost,
                precision=method.precision,
                **wildcards | {"held_out": slug(name)},
            )


def _check_metric(unit: ComparePlan) -> None:
    known = unit.inputs.contents(unit.names.dataset).survey.domains
    has_one_class = known and all(len(known[domain].counts) == 1 for domain in unit.held_out)
    if unit.experiment.metric == "auroc" and has_one_class:
        fault = f"auroc needs two classes, and each test domain of '{unit.names.dataset}' has one."
        raise config_error(f"{unit.key}.metric", fault)


def _check_candidates(unit: ComparePlan) -> None:
    alone = "needs several source domains, and these splits have one."
    rows, baseline = {loose(row.algorithm): row for row in unit.methods}, unit.experiment.baseline
    if not unit.runs:
        raise config_error(f"{unit.key}.methods", f"{unit.methods[0].algorithm} {alone}")
    if baseline and loose(baseline) not in rows:
        advice = suggest(baseline, (row.algorithm for row in unit.methods))
        raise config_error(f"{unit.key}.baseline", f"'{baseline}' is not in `methods`. {advice}")
    if baseline and rows[loose(baseline)].lacks_sources:
        raise config_error(f"{unit.key}.baseline", f"{baseline} {alone}")
