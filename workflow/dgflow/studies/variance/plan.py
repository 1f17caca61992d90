"""Plans the study `variance`: each algorithm is trained with each kind of batch that it allows."""

from dgflow.core.errors import config_error
from dgflow.evaluation.tasks import Regression
from dgflow.experiments.plan import UnitPlan
from dgflow.experiments.unit import MethodSpec
from dgflow.networks.algorithms import AlgorithmSpec
from dgflow.networks.jobs import Batching
from dgflow.networks.plan import TrainingMethod, TrainingPlanner
from dgflow.studies.variance import published
from dgflow.studies.variance.settings import VarianceExperiment


def plan(unit: UnitPlan[VarianceExperiment]) -> None:
    """Add the jobs that train every method, for every held-out domain and seed."""
    planner = TrainingPlanner(unit, unit.experiment.finetune)
    _check_domain_weights(unit)
    is_regression = isinstance(unit.task, Regression)
    if is_regression and unit.experiment.group_by == "class":
        message = f"'{unit.names.dataset}' has a numeric label, and so no classes to group by."
        raise config_error(f"{unit.config_path}.group_by", message)
    if unit.names.dataset in published.DOMAINS and not is_regression:
        unit.traits.add("published results")
    methods = _methods(unit, planner)
    for split, seed in planner.start_paper_study(methods):
        for method in methods:
            planner.add(planner.training(method, split, seed))


def _methods(unit: UnitPlan[VarianceExperiment], planner: TrainingPlanner) -> list[TrainingMethod]:
    """Pair each algorithm with those of the experiment's kinds of batch that it can train on."""
    experiment = unit.experiment
    methods: list[TrainingMethod] = []
    for algorithm in _algorithms_for_task(unit, planner):
        batch_kinds = [kind for kind in experiment.batches if kind in algorithm.batches]
        if not batch_kinds:
            raise config_error(
                f"{unit.config_path}.batches",
                f"{algorithm.name} needs {algorithm.batches[0]} batches. "
                "Add them, or drop the method.",
            )
        for kind in batch_kinds:
            methods.append(TrainingMethod(algorithm, _batching(experiment, kind)))
    return methods


def _algorithms_for_task(
    unit: UnitPlan[VarianceExperiment], planner: TrainingPlanner
) -> list[AlgorithmSpec]:
    """Return the algorithms that can learn the unit's task, and record why the others cannot."""
    algorithms = []
    for algorithm in planner.find_algorithms("methods", unit.experiment.methods):
        if reason := planner.skip_reason(algorithm):
            unit.methods.append(MethodSpec(algorithm.name, "", algorithm.rank, skip_reason=reason))
        else:
            algorithms.append(algorithm)
    if not algorithms:
        first = unit.methods[0]
        raise config_error(f"{unit.config_path}.methods", f"{first.algorithm} {first.skip_reason}.")
    return algorithms


def _batching(experiment: VarianceExperiment, kind: str) -> Batching:
    by_class = experiment.group_by == "class"
    if kind == "proportional":
        return Batching(
            kind, at_least=experiment.min_per_domain, anchor=experiment.anchor, by_class=by_class
        )
    return Batching(kind, anchor=experiment.anchor, by_class=by_class)


def _check_domain_weights(unit: UnitPlan[VarianceExperiment]) -> None:
    """Check that `anchor` and `test_mixture`, if they are set, weight every source domain."""
    anchor = unit.for_this_dataset(unit.experiment.anchor)
    test_mixture = unit.for_this_dataset(unit.experiment.test_mixture)
    # A domain is never a source only if no other domain is ever held out.
    sources = [domain for domain in unit.domains if unit.held_out != [domain]]
    for setting, weights in (("anchor", anchor), ("test_mixture", test_mixture)):
        unweighted = [domain for domain in sources if domain not in weights]
        if weights and unweighted:
            raise config_error(
                f"{unit.config_path}.{setting}", f"gives no weight to: {', '.join(unweighted)}."
            )

    if not test_mixture:
        return
    for held_out in unit.held_out:
        source_weights = [weight for domain, weight in test_mixture.items() if domain != held_out]
        if not any(source_weights):
            raise config_error(
                f"{unit.config_path}.test_mixture",
                f"has no weight left when '{held_out}' is held out.",
            )
