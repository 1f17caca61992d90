"""Plans a comparison's runs: one set of jobs for each method, split and seed."""

from collections.abc import Sequence
from itertools import chain, product

from dgflow.core.errors import config_error, suggest
from dgflow.core.names import normalise_name, slug
from dgflow.inputs.plan import MB_PER_FLOAT32
from dgflow.jobs.job import Cost, check_job_limit
from dgflow.methods.base import Method, PlannedMethod
from dgflow.methods.constant import Constant
from dgflow.methods.registry import METHOD_KINDS
from dgflow.networks.plan import note_extra_trials
from dgflow.studies.compare.forward_splits import domains_in_time_order
from dgflow.studies.compare.plan_ablations import plan_ablations
from dgflow.studies.compare.plan_models import plan_models, plan_refits
from dgflow.studies.compare.splits import ComparePlan, make_splits, refit_split
from dgflow.studies.shared.jobs import ProfileDomains

DEFAULT_SEEDS = 5
ENOUGH_SEEDS = 3
"""A comparison with fewer seeds than this is labelled as reduced."""


def plan(unit: ComparePlan) -> None:
    """Decide the splits of one experiment unit. `plan_candidates` then adds the jobs."""
    contents = unit.inputs.contents(unit.names.dataset)
    unit.domains = list(contents.sizes)
    unit.train_only = contents.survey.small_domains
    if unit.experiment.is_forward:
        unit.domains = domains_in_time_order(unit)
        unit.traits.add("time")
    unit.splits = make_splits(unit)
    test_domains = {domain for split in unit.splits.values() for domain in split.test}
    unit.held_out = [domain for domain in unit.domains if domain in test_domains]
    _resolve_metric(unit)
    if len(unit.experiment.seeds) < ENOUGH_SEEDS:
        unit.note_reduction("seeds", len(unit.experiment.seeds), DEFAULT_SEEDS)


def plan_candidates(units: Sequence[ComparePlan], margin: float, alpha: float) -> None:
    """Add the runs and models of one experiment on one dataset, which has a unit per backbone."""
    methods = [(unit, method) for unit in units for method in find_methods(unit)]
    methods.sort(key=lambda entry: (METHOD_KINDS.index(type(entry[1])), entry[1].rank))
    check_job_limit(len(units[0].splits) * len(units[0].experiment.seeds) * len(methods))

    planned: list[PlannedMethod] = []
    for unit, method in methods:
        method.build_on(planned)
        unit.methods.append(method.spec())
        if method.skip_reason() is None:
            planned.append(_plan_jobs(unit, method))
    for unit in units:
        _check_methods(unit)
        _check_baseline(unit, units)
        _plan_profiles(unit)
    plan_models(units, planned, margin, alpha)
    # Ablations come last, so that neither the ensemble nor a model is given their runs.
    plan_ablations(units, [method for _, method in methods])


def find_methods(unit: ComparePlan) -> list[Method]:
    """Return the methods that the setting `methods` names, and that belong to this unit.

    One name can mean methods of several kinds, as ERM does with `finetune: both`. The method
    `constant` is always among those of the first backbone, since the others must beat it.
    """
    methods = {}
    for name in unit.experiment.methods:
        matches = [method for kind in METHOD_KINDS if (method := kind.find(unit, name))]
        if not matches:
            known_names = [known for kind in METHOD_KINDS for known in kind.known_names(unit)]
            advice = suggest(name, dict.fromkeys(known_names))
            raise config_error(f"{unit.config_path}.methods", f"unknown method '{name}'. {advice}")
        for method in matches:
            methods[method.name] = method

    if constant := Constant.find(unit, Constant.kind):
        methods[constant.name] = constant

    is_first_backbone = unit.names.backbone == unit.experiment.backbones[0]
    return [method for method in methods.values() if method.has_backbone or is_first_backbone]


def _plan_jobs(unit: ComparePlan, method: Method) -> PlannedMethod:
    """Add a method's runs to the unit, and return them together with its refits."""
    if method.prefixes:
        note_extra_trials(unit, method.name, method.overrides)
    jobs = {}
    for (split_name, split), seed in product(unit.splits.items(), unit.experiment.seeds):
        runs = method.plan_runs(split, seed)
        jobs[split, seed] = [unit.add_planned_run(run, held_out=slug(split_name)) for run in runs]
    unit.runs_by_method[method.name] = list(chain.from_iterable(jobs.values()))
    jobs[refit_split(unit), unit.experiment.seeds[0]] = plan_refits(unit, method)
    return PlannedMethod(method, jobs)


def _plan_profiles(unit: ComparePlan) -> None:
    """Add the job that compares the domains' features, unless that would need an extraction."""
    if not any("features" in run.inputs for run in unit.runs):
        return
    dataset = unit.names.dataset
    backbone = unit.names.backbone
    n_examples = unit.inputs.contents(dataset).examples
    features_mb = MB_PER_FLOAT32 * n_examples * unit.inputs.width(dataset, backbone)
    cost = Cost(
        mem_mb=2000 + n_examples / 1000,
        minutes=20 + features_mb / 1000,
        seconds=0.2 + n_examples / 200_000 + features_mb / 200,
        disk_mb=0.1,
    )
    spec = ProfileDomains(unit.domains, list(unit.splits.values()))
    features = unit.inputs.features(dataset, backbone)
    unit.jobs.add(spec, unit.names, {"features": [features]}, cost=cost)


def _resolve_metric(unit: ComparePlan) -> None:
    """Replace `metric: auto` with the task's default, or else check that the metric can be used."""
    dataset = unit.names.dataset
    task = unit.task
    if unit.experiment.metric == "auto":
        unit.experiment = unit.experiment.model_copy(update={"metric": task.default_metric.name})
    choices = [metric.name for metric in task.metrics]
    if unit.experiment.metric not in choices:
        raise config_error(
            f"{unit.config_path}.metric",
            f"{unit.experiment.metric} does not suit '{dataset}', whose task is {task.name}. Use "
            f"auto or one of {', '.join(choices)}, or change the dataset's `task`.",
        )

    # A dataset that has not been downloaded yet has no counts.
    domains = unit.inputs.contents(dataset).survey.domains
    has_one_class = domains and all(len(domains[name].counts) == 1 for name in unit.held_out)
    if unit.experiment.metric == "auroc" and has_one_class:
        message = f"auroc needs two classes, but each test domain of '{dataset}' has only one."
        raise config_error(f"{unit.config_path}.metric", message)


def _check_methods(unit: ComparePlan) -> None:
    """Raise a config error if no method but `constant` can run."""
    skipped = [method for method in unit.methods if method.skip_reason]
    if skipped and unit.runs_by_method.keys() <= {Constant.kind}:
        first = skipped[0]
        raise config_error(f"{unit.config_path}.methods", f"{first.algorithm} {first.skip_reason}.")


def _check_baseline(unit: ComparePlan, units: Sequence[ComparePlan]) -> None:
    """Raise a config error if the baseline cannot run on this unit's backbone."""
    baseline = unit.experiment.baseline
    if baseline is None:
        return
    key = f"{unit.config_path}.baseline"
    shared = [method for other in units for method in other.methods if not method.has_backbone]
    methods = {normalise_name(method.algorithm): method for method in [*unit.methods, *shared]}
    if normalise_name(baseline) not in methods:
        advice = suggest(baseline, [method.algorithm for method in methods.values()])
        raise config_error(key, f"'{baseline}' is not in `methods`. {advice}")
    if reason := methods[normalise_name(baseline)].skip_reason:
        raise config_error(key, f"{baseline} {reason}.")
