import math

from dgflow.core.errors import DgflowError, config_error
from dgflow.core.names import slug
from dgflow.core.typed_json import decode
from dgflow.data.splits import Split
from dgflow.experiments.plan import UnitPlan
from dgflow.jobs.job import Cost, Inputs
from dgflow.studies.linear import published
from dgflow.studies.linear.jobs import ExportModel, FitPath, RefitPath, SvcPath, VaryDomains
from dgflow.studies.linear.settings import LinearExperiment, LinearSettings

DEFAULT_SEEDS = 5


def plan(unit: UnitPlan[LinearExperiment]) -> None:
    experiment, names = unit.experiment, unit.names
    unit.reduce("seeds", len(experiment.seeds), DEFAULT_SEEDS)
    unit.reduce("values of C", len(experiment.log2_c), len(LinearSettings().log2_c))
    if names.dataset in published.DOMAINS:
        unit.traits.add("published results")
    inputs = {"features": [unit.inputs.features(names.dataset, names.backbone)]}
    slowness, count = 1 if experiment.solver == "path" else 40, len(unit.domains)
    rules = len(set(experiment.selection) - {"oracle"})
    cost = unit.cost_of_paths(slowness * count, slowness * (2 + rules * (count - 2)))
    model, partitioning = decode(SvcPath, experiment.model_dump()), unit.partitioning()
    validations = tuple(rule for rule in experiment.selection if rule != "oracle")
    folds = experiment.folds if "instance_wise" in validations else None
    for target in unit.held_out:
        for seed in experiment.seeds:
            spec = FitPath(model, Split((target,)), partitioning, seed, validations, folds)
            unit.add_run(spec, inputs, cost, held_out=slug(target), seed=seed)
    refit = unit.jobs.add(
        RefitPath(model),
        names,
        inputs,
        cost=unit.cost_of_paths(slowness * count, slowness * 1.5 * count),
    )
    unit.jobs.add(
        ExportModel(), names, {"refit": [refit], "runs": list(unit.runs)}, cost=Cost(seconds=1.5)
    )
    if experiment.domain_counts or experiment.example_counts:
        _plan_domain_counts(unit, model, inputs, slowness)


def _plan_domain_counts(
    unit: UnitPlan[LinearExperiment], model: SvcPath, inputs: Inputs, slowness: float
) -> None:
    counts, totals = tuple(unit.experiment.domain_counts), _example_counts(unit)
    unit.traits.add("domain counts")
    fits = slowness * len(unit.held_out) * len(counts) * len(totals)
    share = totals[-1] / unit.inputs.contents(unit.names.dataset).examples
    # However small a sample is, its fit takes many iterations.
    cost = unit.cost_of_paths(math.ceil(fits), fits * max(share, 0.2))
    for seed in unit.experiment.seeds:
        spec = VaryDomains(model, tuple(unit.held_out), seed, counts, totals)
        unit.add_run(spec, inputs, cost, seed=seed)


def _example_counts(unit: UnitPlan[LinearExperiment]) -> tuple[int, ...]:
    """Those given, or else the most that any draw of the fewest domains holds, and half of it."""
    counts, dataset = unit.experiment.domain_counts, unit.names.dataset

    def refusal(setting: str, fault: str) -> DgflowError:
        return config_error(f"{unit.key}.{setting}", fault)

    if len(counts) < 2:
        raise refusal("domain_counts", "needs two numbers of source domains or more, as in [1, 2].")
    if counts[-1] > (sources := len(unit.domains) - 1):
        fault = f"asks for {counts[-1]} sources, and '{dataset}' has {sources} with one held out."
        raise refusal("domain_counts", fault)
    if unit.own(unit.experiment.train_fraction):
        raise refusal(
            "domain_counts", "samples whole domains, and cannot go with `train_fraction`."
        )
    sizes = unit.inputs.contents(dataset).sizes
    smallest = min((name for name in sizes if [name] != unit.held_out), key=sizes.__getitem__)
    most = counts[0] * sizes[smallest]
    totals = unit.experiment.example_counts or [most // 2] * (most // 2 >= counts[-1]) + [most]
    if totals[-1] > most:
        has = f"'{smallest}' of '{dataset}' has {sizes[smallest]:,} examples"
        fault = f"{has}, so a draw of {counts[0]} of the domains can give {most:,} at most."
        raise refusal("example_counts", fault)
    if totals[0] < counts[-1]:
        fault = f"{counts[-1]} domains cannot share {totals[0]} examples."
        raise refusal(
            "example_counts" if unit.experiment.example_counts else "domain_counts", fault
        )
    return tuple(totals)
