from dataclasses import replace

from dgflow.core.layout import PACKAGE
from dgflow.experiments.plan import UnitPlan
from dgflow.jobs.code import built_in_code
from dgflow.networks.jobs import Batching
from dgflow.networks.plan import Trainer, wildcards_of
from dgflow.studies.complexity.jobs import MeasureComplexity
from dgflow.studies.complexity.settings import ComplexityExperiment

PAPER_CURVE_STEPS = 15_000


def plan(unit: UnitPlan[ComplexityExperiment]) -> None:
    experiment, trainer = unit.experiment, Trainer(unit, unit.experiment.finetune)
    algorithms = trainer.find("algorithms", experiment.algorithms)
    methods = [(algorithm, Batching(min(algorithm.batches))) for algorithm in algorithms]
    erm = trainer.algorithms.find(unit.key, "ERM"), Batching("balanced")
    measure = MeasureComplexity(built_in_code(PACKAGE / "training" / "complexity.py"))
    steps = experiment.curve_steps or round(PAPER_CURVE_STEPS * trainer.scale)
    for split, seed in trainer.rounds(methods):
        # Complexity is defined for the two-layer network alone.
        measures = not experiment.finetune and len(split.test) == 1
        trainings = [trainer.training(method, split, seed, keep=measures) for method in methods]
        if measures and experiment.curve_steps != 0:
            curve = replace(trainer.training(erm, split, seed), trials=(0,), keep_weights="all")
            interval = max(1, steps // experiment.curve_points)
            trainings.append(replace(curve, steps=steps + 1, interval=interval))
        for training in trainings:
            inputs = {"run": trainer.add(training)}
            if measures:
                unit.add_run(measure, inputs, **wildcards_of(training))
