from dgflow.core.errors import config_error
from dgflow.experiments.plan import UnitPlan
from dgflow.networks.jobs import Batching
from dgflow.networks.plan import Method, Trainer
from dgflow.studies.variance import published
from dgflow.studies.variance.settings import VarianceExperiment


def plan(unit: UnitPlan[VarianceExperiment]) -> None:
    experiment, trainer = unit.experiment, Trainer(unit, unit.experiment.finetune)
    _check_weights(unit)
    if unit.names.dataset in published.DOMAINS:
        unit.traits.add("published results")
    methods: list[Method] = []
    for algorithm in trainer.find("methods", experiment.methods):
        kinds = [kind for kind in experiment.batches if kind in algorithm.batches]
        if not kinds:
            fault = f"{algorithm.name} needs {algorithm.batches[0]} batches."
            raise config_error(f"{unit.key}.batches", f"{fault} Add them, or drop the method.")
        for kind in kinds:
            at_least = experiment.min_per_domain if kind == "proportional" else Batching.at_least
            by_class = experiment.group_by == "class"
            methods.append((algorithm, Batching(kind, at_least, experiment.anchor, by_class)))
    for split, seed in trainer.rounds(methods):
        for method in methods:
            trainer.add(trainer.training(method, split, seed))


def _check_weights(unit: UnitPlan[VarianceExperiment]) -> None:
    anchor, mixture = unit.own(unit.experiment.anchor), unit.own(unit.experiment.test_mixture)
    sources = [domain for domain in unit.domains if [domain] != unit.held_out]
    for setting, given in (("anchor", anchor), ("test_mixture", mixture)):
        if given and (missing := ", ".join(domain for domain in sources if domain not in given)):
            raise config_error(f"{unit.key}.{setting}", f"gives no weight to: {missing}.")
    for target in unit.held_out if mixture else ():
        if not any(weight for domain, weight in mixture.items() if domain != target):
            fault = f"has no weight left when '{target}' is held out."
            raise config_error(f"{unit.key}.test_mixture", fault)
