"""Plans the jobs of the study `complexity`."""

from dataclasses import replace

from dgflow.core.errors import config_error
from dgflow.core.layout import PACKAGE
from dgflow.evaluation.tasks import Regression
from dgflow.experiments.plan import UnitPlan
from dgflow.jobs.code import built_in_version
from dgflow.networks.jobs import Batching, Training
from dgflow.networks.plan import TrainingMethod, TrainingPlanner, training_wildcards
from dgflow.studies.complexity.jobs import MeasureComplexity
from dgflow.studies.complexity.settings import ComplexityExperiment

PAPER_CURVE_STEPS = 15_000


def plan(unit: UnitPlan[ComplexityExperiment]) -> None:
    """Train and measure each algorithm and one long run of ERM, for each split and seed."""
    experiment = unit.experiment
    if isinstance(unit.task, Regression):
        raise config_error(
            f"{unit.config_path}.datasets",
            "the study `complexity` relates a classifier's complexity to its accuracy, and "
            f"'{unit.names.dataset}' has a numeric label. Use the study `compare` or `variance`.",
        )
    planner = TrainingPlanner(unit, experiment.finetune)
    methods = []
    for algorithm in planner.find_algorithms("algorithms", experiment.algorithms):
        methods.append(TrainingMethod(algorithm, Batching(algorithm.default_batches)))
    erm = TrainingMethod(planner.algorithms.find(unit.config_path, "ERM"), Batching("balanced"))
    measure_spec = MeasureComplexity(built_in_version(PACKAGE / "training" / "complexity.py"))

    for split, seed in planner.start_paper_study(methods):
        # Complexity is only defined for the two-layer network, so a fine-tuned backbone has none.
        # A run that holds out two domains only serves to select among the other runs.
        is_measured = not experiment.finetune and len(split.test) == 1
        trainings = [
            planner.training(method, split, seed, keep_weights=is_measured) for method in methods
        ]
        if is_measured and experiment.curve_steps != 0:
            erm_training = planner.training(erm, split, seed)
            trainings.append(_extend_to_curve(erm_training, experiment, planner.step_scale))
        for training in trainings:
            run_jobs = planner.add(training)
            if is_measured:
                unit.add_run(measure_spec, {"run": run_jobs}, **training_wildcards(training))


def _extend_to_curve(
    training: Training, experiment: ComplexityExperiment, step_scale: float
) -> Training:
    """Return a long run of only the first trial, which saves the weights of every checkpoint.

    `step_scale` is the experiment's number of steps as a fraction of the paper's.
    """
    last_step = experiment.curve_steps or round(PAPER_CURVE_STEPS * step_scale)
    return replace(
        training,
        trials=(0,),
        keep_weights="all",
        # Steps are counted from 0.
        steps=last_step + 1,
        interval=max(1, last_step // experiment.curve_points),
    )
