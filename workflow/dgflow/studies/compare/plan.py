from dataclasses import replace
from itertools import product

from dgflow.core.errors import config_error, suggest
from dgflow.core.names import loose, slug
from dgflow.jobs.job import require_few
from dgflow.studies.compare.jobs import FINETUNED, LINEAR, MOST_LEFT_OUT_SINGLY, FitCandidate
from dgflow.studies.compare.settings import CompareExperiment, CompareSettings
from dgflow.studies.compare.splits import splits_of
from dgflow.studies.networks.algorithms import AlgorithmFile, Algorithms
from dgflow.studies.networks.jobs import Batching
from dgflow.studies.networks.plan import Trainer
from dgflow.studies.shared.jobs import Row
from dgflow.studies.shared.study import CellPlan, Study

Plan = CellPlan[CompareExperiment]


def plan(cell: Plan) -> None:
    experiment, full = cell.experiment, CompareSettings()
    cell.splits = splits_of(cell)
    tested = {domain for split in cell.splits.values() for domain in split.test}
    cell.held_out = [domain for domain in cell.domains if domain in tested]
    _check_metric(cell)
    require_few(len(cell.splits) * len(experiment.seeds) * len(experiment.methods))
    cell.reduce("seeds", len(experiment.seeds), STUDY.default_seeds)

    algorithms = _algorithms(cell)
    if LINEAR in map(loose, experiment.methods):
        _add_linear(cell)
    if algorithms:
        cell.reduce("steps", experiment.steps, full.steps)
        cell.reduce("trials", experiment.trials, full.trials)
        for finetune in (False, True) if experiment.finetune == "both" else (experiment.finetune,):
            _add_networks(cell, algorithms, finetune)
    _check_candidates(cell)


def _algorithms(cell: Plan) -> list[AlgorithmFile]:
    algorithms, key = Algorithms(cell.own_algorithms), f"{cell.key}.methods"
    if own := algorithms.known.get(LINEAR):
        raise config_error(f"algorithms.{own.name}", "the name is taken by the linear model.")
    for name in cell.experiment.methods:
        if loose(name) not in (LINEAR, *algorithms.known):
            choices = [LINEAR, *(known.name for known in algorithms.known.values())]
            raise config_error(key, f"unknown method '{name}'. {suggest(name, choices)}")
    found = {algorithms.find(key, n) for n in cell.experiment.methods if loose(n) != LINEAR}
    return sorted(found, key=lambda algorithm: algorithm.rank)


def _normalise(cell: Plan) -> str:
    """Only a table can need it: pixels and a backbone's features share one scale."""
    is_table = cell.inputs.contents(cell.names.dataset).survey.width
    given = cell.experiment.normalise
    return "none" if given == "auto" and not is_table else given


def _add_linear(cell: Plan) -> None:
    cell.rows.append(Row(LINEAR, "", -1))
    cost = cell.cost_of_paths(2 * min(len(cell.domains), MOST_LEFT_OUT_SINGLY))
    model = tuple(cell.experiment.log2_c), _normalise(cell)
    for (name, split), seed in product(cell.splits.items(), cell.experiment.seeds):
        spec = FitCandidate(*model, split, cell.partitioning_of_sources(split), seed)
        cell.add_run(spec, cell.features_of(split), cost, held_out=slug(name), seed=seed)


def _add_networks(cell: Plan, algorithms: list[AlgorithmFile], finetune: bool) -> None:
    experiment = cell.experiment
    has_one_source = all(len(split.sources(cell.domains)) == 1 for split in cell.splits.values())
    suffix = FINETUNED * (finetune and experiment.finetune == "both")
    trainer = Trainer(cell, finetune, "other" if finetune else "head")
    kept = {"keeps_finalists": True, "keep_weights": "best" if experiment.keep_weights else "none"}
    for algorithm in algorithms:
        batching = Batching(min(algorithm.batches))
        lacks_sources = has_one_source and algorithm.compares_domains
        cell.rows.append(Row(algorithm.name + suffix, batching.kind, algorithm.rank, lacks_sources))
        rounds = () if lacks_sources else product(cell.splits.items(), experiment.seeds)
        for (name, split), seed in rounds:
            training = replace(trainer.training((algorithm, batching), split, seed), **kept)  # type: ignore[arg-type]
            trainer.add(training, _normalise(cell), held_out=slug(name))
    if all(row.lacks_sources or row.algorithm == LINEAR for row in cell.rows):
        cell.traits.discard("networks")


def _check_metric(cell: Plan) -> None:
    known = cell.inputs.contents(cell.names.dataset).survey.domains
    has_one_class = known and all(len(known[domain].counts) == 1 for domain in cell.held_out)
    if cell.experiment.metric == "auroc" and has_one_class:
        fault = f"auroc needs two classes, and each test domain of '{cell.names.dataset}' has one."
        raise config_error(f"{cell.key}.metric", fault)


def _check_candidates(cell: Plan) -> None:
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
    "Comparison", CompareSettings, CompareExperiment, 5, plan, "splits: auto", joins_backbones=True
)
