from dgflow.core.errors import config_error
from dgflow.studies.networks.jobs import Batching
from dgflow.studies.networks.plan import PAPER_SEEDS, Method, Trainer
from dgflow.studies.shared.study import CellPlan, Study
from dgflow.studies.variance import published
from dgflow.studies.variance.settings import VarianceExperiment, VarianceSettings


def plan(cell: CellPlan[VarianceExperiment]) -> None:
    experiment, trainer = cell.experiment, Trainer(cell, cell.experiment.finetune)
    _check_weights(cell)
    if cell.names.dataset in published.DOMAINS:
        cell.traits.add("published results")
    methods: list[Method] = []
    for algorithm in trainer.find("methods", experiment.methods):
        kinds = [kind for kind in experiment.batches if kind in algorithm.batches]
        if not kinds:
            fault = f"{algorithm.name} needs {algorithm.batches[0]} batches."
            raise config_error(f"{cell.key}.batches", f"{fault} Add them, or drop the method.")
        for kind in kinds:
            at_least = experiment.min_per_domain if kind == "proportional" else Batching.at_least
            by_class = experiment.group_by == "class"
            methods.append((algorithm, Batching(kind, at_least, experiment.anchor, by_class)))
    for split, seed in trainer.rounds(methods):
        for method in methods:
            trainer.add(trainer.training(method, split, seed))


def _check_weights(cell: CellPlan[VarianceExperiment]) -> None:
    anchor, mixture = cell.own(cell.experiment.anchor), cell.own(cell.experiment.test_mixture)
    sources = [domain for domain in cell.domains if [domain] != cell.held_out]
    for setting, given in (("anchor", anchor), ("test_mixture", mixture)):
        if given and (missing := ", ".join(domain for domain in sources if domain not in given)):
            raise config_error(f"{cell.key}.{setting}", f"gives no weight to: {missing}.")
    for target in cell.held_out if mixture else ():
        if not any(weight for domain, weight in mixture.items() if domain != target):
            fault = f"has no weight left when '{target}' is held out."
            raise config_error(f"{cell.key}.test_mixture", fault)


STUDY = Study("Variance penalties", VarianceSettings, VarianceExperiment, PAPER_SEEDS, plan)
