"""Plans a comparison's runs: one set of jobs for each method, split and seed."""

from itertools import product

from dgflow.core.errors import config_error, suggest
from dgflow.core.names import normalise_name, slug
from dgflow.jobs.job import check_job_limit
from dgflow.methods.base import Method
from dgflow.methods.constant import Constant
from dgflow.methods.registry import METHOD_KINDS
from dgflow.studies.compare.splits import ComparePlan, make_splits

DEFAULT_SEEDS = 5


def plan(unit: ComparePlan) -> None:
    """Add the runs of every method to one experiment unit."""
    experiment = unit.experiment
    contents = unit.inputs.contents(unit.names.dataset)
    unit.domains = list(contents.sizes)
    unit.train_only = contents.survey.small_domains
    unit.splits = make_splits(unit)
    test_domains = {domain for split in unit.splits.values() for domain in split.test}
    unit.held_out = [domain for domain in unit.domains if domain in test_domains]
    _check_metric(unit)
    unit.note_reduction("seeds", len(experiment.seeds), DEFAULT_SEEDS)
    methods = find_methods(unit)
    check_job_limit(len(unit.splits) * len(experiment.seeds) * len(methods))

    for method in methods:
        unit.methods.append(method.spec())
        if method.skip_reason() is None:
            _add_runs(unit, method)
    _check_methods(unit)


def find_methods(unit: ComparePlan) -> list[Method]:
    """Return the methods that the setting `methods` names, in the order of the tables.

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

    is_first_backbone = unit.names.backbone == unit.experiment.backbones[0]
    constant = Constant.find(unit, Constant.kind)
    if constant and is_first_backbone:
        methods[constant.name] = constant

    def place_in_tables(method: Method) -> tuple[int, int]:
        return METHOD_KINDS.index(type(method)), method.rank

    return sorted(methods.values(), key=place_in_tables)


def _add_runs(unit: ComparePlan, method: Method) -> None:
    jobs = []
    for (split_name, split), seed in product(unit.splits.items(), unit.experiment.seeds):
        for run in method.plan_runs(split, seed):
            jobs.append(unit.add_planned_run(run, held_out=slug(split_name)))
    unit.runs_by_method[method.name] = jobs


def _check_metric(unit: ComparePlan) -> None:
    dataset = unit.names.dataset
    # A dataset that has not been downloaded yet has no counts.
    domains = unit.inputs.contents(dataset).survey.domains
    has_one_class = domains and all(len(domains[name].counts) == 1 for name in unit.held_out)
    if unit.experiment.metric == "auroc" and has_one_class:
        message = f"auroc needs two classes, and each test domain of '{dataset}' has one."
        raise config_error(f"{unit.config_path}.metric", message)


def _check_methods(unit: ComparePlan) -> None:
    """Raise a config error if no method but `constant` can run, or if the baseline cannot."""
    skipped = [method for method in unit.methods if method.skip_reason]
    if skipped and unit.runs_by_method.keys() <= {Constant.kind}:
        first = skipped[0]
        raise config_error(f"{unit.config_path}.methods", f"{first.algorithm} {first.skip_reason}.")

    baseline = unit.experiment.baseline
    if baseline is None or normalise_name(baseline) == Constant.kind:
        return
    key = f"{unit.config_path}.baseline"
    methods = {normalise_name(method.algorithm): method for method in unit.methods}
    if normalise_name(baseline) not in methods:
        advice = suggest(baseline, [method.algorithm for method in unit.methods])
        raise config_error(key, f"'{baseline}' is not in `methods`. {advice}")
    if reason := methods[normalise_name(baseline)].skip_reason:
        raise config_error(key, f"{baseline} {reason}.")
