import math

from dgflow.core.errors import DgflowError, config_error
from dgflow.core.names import slug
from dgflow.core.typed_json import decode
from dgflow.data.splits import Split
from dgflow.jobs.job import Cost, Inputs
from dgflow.studies.linear import published
from dgflow.studies.linear.jobs import ExportModel, FitPath, RefitPath, SvcPath, VaryDomains
from dgflow.studies.linear.settings import LinearExperiment, LinearSettings
from dgflow.studies.shared.study import CellPlan, Study


def plan(cell: CellPlan[LinearExperiment]) -> None:
    experiment, names = cell.experiment, cell.names
    cell.reduce("seeds", len(experiment.seeds), STUDY.default_seeds)
    cell.reduce("values of C", len(experiment.log2_c), len(LinearSettings().log2_c))
    if names.dataset in published.DOMAINS:
        cell.traits.add("published results")
    inputs = {"features": [cell.inputs.features(names.dataset, names.backbone)]}
    slowness, count = 1 if experiment.solver == "path" else 40, len(cell.domains)
    rules = len(set(experiment.selection) - {"oracle"})
    cost = cell.cost_of_paths(slowness * count, slowness * (2 + rules * (count - 2)))
    model, partitioning = decode(SvcPath, experiment.model_dump()), cell.partitioning()
    validations = tuple(rule for rule in experiment.selection if rule != "oracle")
    folds = experiment.folds if "instance_wise" in validations else None
    for target in cell.held_out:
        for seed in experiment.seeds:
            spec = FitPath(model, Split((target,)), partitioning, seed, validations, folds)
            cell.add_run(spec, inputs, cost, held_out=slug(target), seed=seed)
    refit = cell.jobs.add(
        RefitPath(model),
        names,
        inputs,
        cost=cell.cost_of_paths(slowness * count, slowness * 1.5 * count),
    )
    cell.jobs.add(
        ExportModel(), names, {"refit": [refit], "runs": list(cell.runs)}, cost=Cost(seconds=1.5)
    )
    if experiment.domain_counts or experiment.example_counts:
        _plan_domain_counts(cell, model, inputs, slowness)


def _plan_domain_counts(
    cell: CellPlan[LinearExperiment], model: SvcPath, inputs: Inputs, slowness: float
) -> None:
    counts, totals = tuple(cell.experiment.domain_counts), _example_counts(cell)
    cell.traits.add("domain counts")
    fits = slowness * len(cell.held_out) * len(counts) * len(totals)
    share = totals[-1] / cell.inputs.contents(cell.names.dataset).examples
    # However small a sample is, its fit takes many iterations.
    cost = cell.cost_of_paths(math.ceil(fits), fits * max(share, 0.2))
    for seed in cell.experiment.seeds:
        spec = VaryDomains(model, tuple(cell.held_out), seed, counts, totals)
        cell.add_run(spec, inputs, cost, seed=seed)


def _example_counts(cell: CellPlan[LinearExperiment]) -> tuple[int, ...]:
    """Those given, or else the most that any draw of the fewest domains holds, and half of it."""
    counts, dataset = cell.experiment.domain_counts, cell.names.dataset

    def refusal(setting: str, fault: str) -> DgflowError:
        return config_error(f"{cell.key}.{setting}", fault)

    if len(counts) < 2:
        raise refusal("domain_counts", "needs two numbers of source domains or more, as in [1, 2].")
    if counts[-1] > (sources := len(cell.domains) - 1):
        fault = f"asks for {counts[-1]} sources, and '{dataset}' has {sources} with one held out."
        raise refusal("domain_counts", fault)
    if cell.own(cell.experiment.train_fraction):
        raise refusal(
            "domain_counts", "samples whole domains, and cannot go with `train_fraction`."
        )
    sizes = cell.inputs.contents(dataset).sizes
    smallest = min((name for name in sizes if [name] != cell.held_out), key=sizes.__getitem__)
    most = counts[0] * sizes[smallest]
    totals = cell.experiment.example_counts or [most // 2] * (most // 2 >= counts[-1]) + [most]
    if totals[-1] > most:
        has = f"'{smallest}' of '{dataset}' has {sizes[smallest]:,} examples"
        fault = f"{has}, so a draw of {counts[0]} of the domains can give {most:,} at most."
        raise refusal("example_counts", fault)
    if totals[0] < counts[-1]:
        fault = f"{counts[-1]} domains cannot share {totals[0]} examples."
        raise refusal(
            "example_counts" if cell.experiment.example_counts else "domain_counts", fault
        )
    return tuple(totals)


STUDY: Study = Study(
    "Linear models", LinearSettings, LinearExperiment, 5, plan, "selection: [instance_wise, oracle]"
)
